const { refund } = require("./ledger");

exports.cancel = (order) => refund(order);

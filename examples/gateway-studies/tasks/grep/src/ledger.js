exports.refund = function refund(order) { return -order.cents; };

const assert = require("node:assert");
const { test } = require("node:test");
const { slug } = require("./slug");

test("another title", () => assert.equal(slug("Red  Green Blue "), "red-green-blue"));

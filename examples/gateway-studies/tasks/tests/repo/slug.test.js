const assert = require("node:assert");
const { test } = require("node:test");
const { slug } = require("./slug");

test("a title", () => assert.equal(slug(" One Two  Three"), "one-two-three"));

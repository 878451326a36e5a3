require "minitest/autorun"
require_relative "leap"

class LeapTest < Minitest::Test
  def test_centuries
    assert_equal [2000], [1900, 2000].select { |year| leap?(year) }
  end
end

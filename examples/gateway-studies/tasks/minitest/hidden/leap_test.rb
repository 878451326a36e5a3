require "minitest/autorun"
require_relative "leap"

class LeapTest < Minitest::Test
  def test_centuries
    assert_equal [1600, 2024], [1600, 1700, 2023, 2024].select { |year| leap?(year) }
  end
end

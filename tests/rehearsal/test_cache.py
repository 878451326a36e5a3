from hypothesis import given
from hypothesis import strategies as st

from paircost.pricing.tokens import Tokens
from paircost.rehearsal.cache import BYTES_PER_TOKEN, SHORTEST_CACHED_PREFIX, PrefixCache, Segment, count_tokens


def segment(tokens, keep_for=None, letter="a"):
    return Segment(letter * (tokens * BYTES_PER_TOKEN - len('""')), keep_for)


class Clock:
    now = 0

    def __call__(self):
        return self.now


lifetimes = st.sampled_from([None, "5m", "1h"])
prompts = st.lists(st.builds(segment, st.sampled_from([1, 600, 1024]), lifetimes, st.sampled_from("ab")), max_size=5)


def test_a_growing_conversation_reads_what_it_wrote_and_writes_the_rest():
    cache, start = PrefixCache(Clock()), [segment(2000, "1h"), segment(300, "5m")]
    assert cache.bill("m", [*start, segment(7)]) == Tokens(input=7, cache_write_1h=2000, cache_write_5m=300)
    assert cache.bill("m", [*start, segment(50, "5m")]) == Tokens(cache_read=2300, cache_write_5m=50)


def test_a_prefix_is_read_after_its_breakpoint_has_moved_on():
    cache = PrefixCache(Clock())
    cache.bill("m", [segment(2000, "5m")])
    assert cache.bill("m", [segment(2000), segment(10, "5m")]) == Tokens(cache_read=2000, cache_write_5m=10)


def test_a_short_prefix_is_not_cached():
    short = SHORTEST_CACHED_PREFIX - 1
    assert PrefixCache().bill("m", [segment(short, "5m")]) == Tokens(input=short)
    assert PrefixCache().bill("m", [segment(short + 1, "5m")]) == Tokens(cache_write_5m=short + 1)


def test_another_model_or_another_start_reads_nothing():
    cache, rest = PrefixCache(Clock()), segment(2000, "5m")
    cache.bill("m", [segment(1), rest])
    assert cache.bill("other", [segment(1), rest]).cache_read == 0
    assert cache.bill("m", [segment(1, letter="b"), rest]).cache_read == 0


def test_a_read_renews_an_entry_and_silence_ends_it():
    cache = PrefixCache(clock := Clock())
    reads = []
    for clock.now in (0, 299, 598, 898, 898 + 3600):
        reads.append(cache.bill("m", [segment(2000, "1h"), segment(100, "5m")]).cache_read)
    assert reads == [0, 2100, 2100, 2000, 0]


@given(st.lists(st.tuples(prompts, st.sampled_from([0, 200, 4000])), max_size=6))
def test_every_token_is_billed_in_exactly_one_class(requests):
    cache = PrefixCache(clock := Clock())
    for prompt, pause in requests:
        clock.now += pause
        tokens = cache.bill("m", prompt)
        assert tokens.prompt == sum(count_tokens(each.content) for each in prompt)
        assert min(tokens.input, tokens.cache_read, tokens.cache_write_5m, tokens.cache_write_1h) >= 0


@given(prompts)
def test_a_repeat_reads_exactly_what_the_first_call_wrote(prompt):
    cache = PrefixCache(Clock())
    first = cache.bill("m", prompt)
    assert cache.bill("m", prompt) == Tokens(input=first.input, cache_read=first.cache_write_5m + first.cache_write_1h)

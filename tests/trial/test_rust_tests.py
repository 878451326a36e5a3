"""Telling Rust's tests from the code around them."""

from paircost.trial.delivery import rust_tests


def test_a_generated_line_of_many_attributes_is_read_at_once():
    code = "#[derive(Debug)] #[repr(C)] struct A; " * 500 + "\n"
    test = '#[doc = "]"]\n#[test]\n#[should_panic(\n    expected = "[")]\nfn a() {}'
    assert rust_tests.split(code + test) == (code, f"{test}\n")

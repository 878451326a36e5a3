"""The scripted provider behind `demo`, `run --rehearse` and the tests."""

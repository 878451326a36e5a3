"""For each built-in, its kinds of task. Only integers and `Dice`, so that every machine writes the same bytes."""

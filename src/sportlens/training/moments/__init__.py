"""Learning to spot moments, such as strokes, in the athletes' tracks."""

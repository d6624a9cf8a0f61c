"""Running a model: encoders, cached features and the predictor."""

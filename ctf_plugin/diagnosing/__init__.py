"""Says why a job hung or died. `observing` reads the ends of its streams, and `verdicts` judges them."""

"""Networks, training and prediction in plain torch."""

"""Where training data comes from. Everything becomes an `fdsl_gen.Dataset`."""

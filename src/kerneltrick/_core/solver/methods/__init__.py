"""The ways of moving β towards the optimum. `policy.choose_method` picks among them."""

"""From predictions, whoever made them, to the result tables. It sees no model."""

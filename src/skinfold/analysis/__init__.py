"""From a table of predictions to the tables that a reviewer asks for. It sees no image and no model."""

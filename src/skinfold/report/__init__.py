"""Result tables, and the sentences, figures and pages made from them."""

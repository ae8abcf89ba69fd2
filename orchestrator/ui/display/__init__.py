"""How tickets and Attentions look, for every front end."""

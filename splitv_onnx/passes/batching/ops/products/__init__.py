"""Matrix products, and the layers around them."""

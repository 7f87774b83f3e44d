"""Public datasets: what there is, downloading it, and merging it into the sets of the two studies."""

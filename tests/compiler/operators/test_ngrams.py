"""TfIdfVectorizer."""

import numpy as np
import pytest

from tests.support.operators import Builder, noise


@pytest.mark.host_code
def test_trigrams_with_skips_and_weights(device):
    pool = {"ngram_counts": [0, 2, 8], "pool_int64s": [0, 2, 0, 1, 1, 1, 2, 0, 0, 1, 2, 2, 2, 2]}
    pool |= {"ngram_indexes": [6, 0, 1, 5, 3, 4, 2], "weights": [0.5, 1.5, 2.0, 3.0, 0.25, 4.0, 5.0]}
    model = Builder()
    x = model.input(noise(3, 50, dtype=np.int32) % 3, free=True)
    outputs = [
        model.TfIdfVectorizer(x, mode=mode, min_gram_length=least, max_gram_length=most, max_skip_count=skips, **pool)
        for mode, least, most, skips in (("TF", 1, 3, 2), ("IDF", 3, 3, 0), ("TFIDF", 1, 2, 1))
    ]
    model.check(device, *outputs, also=[[np.int32([[2, 0]])], [np.zeros((2, 0), np.int32)]])

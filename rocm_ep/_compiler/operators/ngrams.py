"""TfIdfVectorizer, on integers."""

from collections.abc import Sequence

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import from_array
from rocm_ep._compiler.primitives.dtypes import FLOAT32, INT32, INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index


@operator("TfIdfVectorizer", since=9, types={INT32, INT64}, declines=only("mode", "TF", "IDF", "TFIDF"))
def tf_idf(
    ctx: Context,
    x: Tensor,
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: str,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int],
    weights: Sequence[float] = (),
) -> Tensor:
    ctx.require(x.rank in (1, 2), "the input has rank {}", x.rank)
    ends = (*ngram_counts[1:], len(pool_int64s))
    pool = [
        pool_int64s[at : at + length]
        for length, (start, end) in enumerate(zip(ngram_counts, ends, strict=False), 1)
        for at in range(*slice(start, end, length).indices(len(pool_int64s)))
    ]
    ctx.require(
        0 < len(pool) <= len(ngram_indexes),
        "the pool has {} n-grams, and there are {} indexes",
        len(pool),
        len(ngram_indexes),
    )
    ctx.require(min(ngram_indexes) >= 0 and max_skip_count >= 0, "an index or max_skip_count is negative")
    columns, longest = max(ngram_indexes) + 1, max(min(max_gram_length, len(ngram_counts)), 1)
    ctx.require(
        len(weights) in (0, len(ngram_indexes)), "there are {} weights for {} indexes", len(weights), len(ngram_indexes)
    )
    counted = [place for place, gram in enumerate(pool) if min_gram_length <= len(gram) <= longest]
    # Several n-grams may share an output. Each row has a length, 0 where unused, and then the tokens.
    sharing = int(np.bincount([ngram_indexes[place] for place in counted], minlength=1).max(initial=1))
    rows, gains = np.zeros((columns, sharing, 1 + longest), np.int64), np.zeros((columns, sharing), np.float32)
    for place in counted:
        gram, at = pool[place], ngram_indexes[place]
        free = np.count_nonzero(rows[at, :, 0])
        rows[at, free, : 1 + len(gram)] = (len(gram), *gram)
        gains[at, free] = weights[place] if weights and mode != "TF" else 1
    table, scales = from_array(rows), from_array(gains)

    def occurs(index: Index, where: Index) -> Expression:
        (*row, column, share), (skip, start) = index, where
        length = read(table, (column, share, 0))
        tests = [scalar.less(scalar.number(dims.minimum(skip, 1), INT64), length)]  # one token has nothing to skip
        for i in range(longest):
            position = start + i * (skip + 1)
            inside = scalar.inside(position, x.shape[-1])
            same = scalar.equal(
                scalar.cast(read(x, (*row, position), inside), INT64), read(table, (column, share, 1 + i))
            )
            tests.append(scalar.any_of([scalar.at_least(i, length), scalar.all_of([inside, same])]))
        return scalar.cast(scalar.all_of(tests), INT64)

    shape = (*x.shape[:-1], columns)
    counts = reduce(Reducer.SUM, (*shape, sharing), (max_skip_count + 1, x.shape[-1]), occurs)

    def weighted(index: Index, share: Index) -> Expression:
        count, scale = read(counts, (*index, *share)), read(scales, (index[-1], *share))
        return scalar.multiply(scalar.cast(scalar.minimum(count, 1) if mode == "IDF" else count, FLOAT32), scale)

    return reduce(Reducer.MAXIMUM if mode == "IDF" else Reducer.SUM, shape, (sharing,), weighted)

"""TfIdfVectorizer, on integers."""

from collections.abc import Sequence

import numpy as np

from rocm_ep._operators.context import Context
from rocm_ep._operators.declaration import only, operator
from rocm_ep._primitives import scalar
from rocm_ep._primitives.build import from_array
from rocm_ep._primitives.dtypes import FLOAT32, INT32, INT64
from rocm_ep._primitives.expression import Expression
from rocm_ep._primitives.reduce import reduce
from rocm_ep._primitives.rewrite import read
from rocm_ep._primitives.tensor import Reducer, Tensor
from rocm_ep._symbolic import operations as dims
from rocm_ep._symbolic.indexing import Index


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
        len(pool) == len(ngram_indexes) > 0,
        "the pool has {} n-grams, and there are {} indexes",
        len(pool),
        len(ngram_indexes),
    )
    ctx.require(min(ngram_indexes) >= 0 and max_skip_count >= 0, "an index or max_skip_count is negative")
    columns, longest = max(ngram_indexes) + 1, max(min(max_gram_length, len(ngram_counts)), 1)
    ctx.require(not weights or len(weights) >= columns, "there are {} weights for {} outputs", len(weights), columns)
    counted = [
        (at, gram) for at, gram in zip(ngram_indexes, pool, strict=True) if min_gram_length <= len(gram) <= longest
    ]
    # Several n-grams may share an output. Each row has a length, 0 where unused, and then the tokens.
    sharing = int(np.bincount([at for at, _ in counted], minlength=1).max(initial=1))
    rows = np.zeros((columns, sharing, 1 + longest), np.int64)
    for at, gram in counted:
        rows[at, np.count_nonzero(rows[at, :, 0]), : 1 + len(gram)] = (len(gram), *gram)
    table = from_array(rows)

    def occurs(index: Index, where: Index) -> Expression:
        share, skip, start = where
        length = read(table, (index[-1], share, 0))
        tests = [scalar.less(scalar.number(dims.minimum(skip, 1), INT64), length)]  # one token has nothing to skip
        for i in range(longest):
            position = start + i * (skip + 1)
            inside = scalar.inside(position, x.shape[-1])
            same = scalar.equal(
                scalar.cast(read(x, (*index[:-1], position), inside), INT64), read(table, (index[-1], share, 1 + i))
            )
            tests.append(scalar.any_of([scalar.at_least(i, length), scalar.all_of([inside, same])]))
        return scalar.cast(scalar.all_of(tests), INT64)

    counts = reduce(Reducer.SUM, (*x.shape[:-1], columns), (sharing, max_skip_count + 1, x.shape[-1]), occurs)
    scales = from_array(np.array(weights[:columns] if weights and mode != "TF" else [1], np.float32))

    def weighted(count: Expression, scale: Expression) -> Expression:
        return scalar.multiply(scalar.cast(scalar.minimum(count, 1) if mode == "IDF" else count, FLOAT32), scale)

    return ctx.elementwise(weighted, counts, scales, dtype=FLOAT32)

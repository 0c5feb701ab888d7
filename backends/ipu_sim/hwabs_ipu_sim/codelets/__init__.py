"""The compiled code that vertices run.

`workers` decides who reads what. `stable` and `vendor` are two arithmetics for it, each with:

- `partial(piece, size)`: a pair of sums over one worker's elements;
- `combine(pair, count, other, size)`: the pair for `count` elements joined with that for `size`;
- `statistics(pair, width, eps, row)`: the mean and the inverse standard deviation;
- `normalise(piece, scale, bias, out, size, mean, inv_std)`.
"""

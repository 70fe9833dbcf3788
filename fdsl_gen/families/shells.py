"""Numbers pairs so that fewer categories are a subset of more."""

import math


def shell_pair(number: int) -> tuple[int, int]:
    """Pair `number` of whole numbers from 0, counted shell by shell: the first k * k are the k by k grid."""
    shell = math.isqrt(number)
    rest = number - shell * shell
    return (shell, rest) if rest < shell else (rest - shell, shell)

"""Named groups of the tracker's 478 points. Left and right are the picture's, not the person's."""

COUNT = 478

# Each line runs from the picture's left to its right.
UPPER_LIP_OUTER = [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291]
UPPER_LIP_INNER = [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308]
LOWER_LIP_INNER = [78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308]
LOWER_LIP_OUTER = [61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291]
JAW_LINE = [234, 93, 132, 58, 172, 136, 150, 149, 176, 148, 152, 377, 400, 378, 379, 365, 397, 288, 361, 323, 454]
HAIR_LINE = [234, 127, 162, 21, 54, 103, 67, 109, 10, 338, 297, 332, 284, 251, 389, 356, 454]

# Pairs are the left then the right; each line runs from the outer corner to the inner.
UPPER_LIDS = [[33, 246, 161, 160, 159, 158, 157, 173, 133], [263, 466, 388, 387, 386, 385, 384, 398, 362]]
LOWER_LIDS = [[33, 7, 163, 144, 145, 153, 154, 155, 133], [263, 249, 390, 373, 374, 380, 381, 382, 362]]
BROWS = [[70, 63, 105, 66, 107, 46, 53, 52, 65, 55], [300, 293, 334, 296, 336, 276, 283, 282, 295, 285]]
IRISES = [[468, 469, 470, 471, 472], [473, 474, 475, 476, 477]]  # the centre first

FOREHEAD, NOSE_BRIDGE, NOSE_TIP, NOSE_BASE, CHIN = 10, 168, 1, 2, 152
EYE_CORNERS = [33, 263]
MOUTH_CORNERS, INNER_MOUTH_CORNERS, INNER_LIP_MIDDLES = [61, 291], [78, 308], [13, 14]
EARS, CHEEKS, LOWER_CHEEKS = [234, 454], [50, 280], [205, 425]
CHIN_PAD = [152, 148, 377, 175, 171, 396, 199]

# Points on bone, which speech and expression hardly move.
RIGID = [33, 133, 362, 263, 130, 359, 243, 463, 168, 6, 197, 195, 5, 4, 122, 351, 196, 419, 188, 412]
RIGID += [10, 109, 338, 67, 297, 103, 332, 54, 284, 21, 251, 162, 389, 127, 356, 234, 454, 34, 264, 227, 447]


def _loop(one_way: list[int], other_way: list[int]) -> list[int]:
    return one_way + other_way[-2:0:-1]


OVAL = _loop(HAIR_LINE, JAW_LINE)
LIPS = _loop(UPPER_LIP_OUTER, LOWER_LIP_OUTER)
MOUTH = _loop(UPPER_LIP_INNER, LOWER_LIP_INNER)
EYES = [_loop(upper, lower) for upper, lower in zip(UPPER_LIDS, LOWER_LIDS, strict=True)]

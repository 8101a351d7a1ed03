WRONG = [
    ("predict_greedy", "[0, 1, -1]", "[0, -1, -1]", "even below"),
    ("predict_greedy", "[0, 1, -1]", "[0, 0, -1]", "keeps its pick"),
    ("greedy", "X[:, gtboxs[:, 0] == -1] = 0", "pass", "padding was matched"),
    ("greedy", ">= threshold", "> threshold", "> where the rule has >="),
    ("greedy", "left.max() > 0", "False", "no anchor is picked"),
    ("greedy", "left.max() > 0", "left.max() >= 0", "no overlap"),
    ("greedy_bug", ", best_object,", ", (iou >= threshold).cumsum(1).argmax(1),", "last match"),
    ("greedy_bug", ", best_object,", ", (iou >= threshold).long().argmax(1),", "first match"),
    ("greedy", "X.clone()", "X", "before any was struck out"),
    ("greedy", "    if len", "    gtboxs = gtboxs[gtboxs[:, 0] >= 0]\n    if len", "count padding"),
    ("greedy_bug", "iou.max() <= 0", "iou.max() == 0", "overwrote"),
    ("greedy", "== -1] = 0", "<= 0] = 0", "class 0 is taken"),
    (
        "greedy",
        "gt[passes] = best_object[passes]",
        "pass",
        "no anchor gets an object by the threshold",
    ),
    ("greedy", ">= threshold", ">= 0.5", "always 0.5"),
    (
        "greedy",
        "divmod(left.argmax().item(), len(gtboxs))",
        "max((left == left.max()).nonzero().tolist(), key=lambda p: (-p[0], p[1]))",
        "last object",
    ),
    (
        "greedy",
        "best_object[passes]",
        "len(gtboxs) - 1 - X.flip(1).argmax(1)[passes]",
        "last object",
    ),
    ("greedy", "(gt == -1) & ", "", "changes picked anchors"),
    ("greedy", "left[anchor, :] = -1", "pass", "its row"),
    ("greedy", "left.max() > 0", "left.max() > 0.01", "sliver"),
    ("greedy", "len(gtboxs) == 0", "True", "wrong value"),
    ("greedy_bug", "iou[:, obj] = -1", "pass", "its column"),
]

RIGHT = [
    ("greedy", "== -1] = 0", "< 0] = -1"),
    ("predict_greedy", "[0, 1, -1]", "torch.tensor([[0, 1, -1]])"),
]

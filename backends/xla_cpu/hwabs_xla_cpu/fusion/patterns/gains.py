def why_lookup_is_slower(call):
    return None


def why_pooling_is_slower(call):
    return None

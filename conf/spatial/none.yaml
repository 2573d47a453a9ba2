# The channel mean alone.
{}

"""The turn loop. It is given its model, and a channel to record and announce on."""

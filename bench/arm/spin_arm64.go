package main

// spin runs two instructions in each round.
func spin(rounds int64)

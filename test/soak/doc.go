// Package soak runs two replicas of Hawser through minutes of churn and faults. It needs the build
// tag "soak". HAWSER_SOAK sets the length (10m), and HAWSER_SOAK_SEED repeats a run's choices,
// though not its timing.
package soak

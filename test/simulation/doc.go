// Package simulation runs the real engine through stories and random histories, on a fake clock.
// docs/how-it-works/reliability.md says what it checks.
//
// Package world is all that surrounds the engine, package judge says what the engine may and must do, and package
// history draws what happens. None of them knows the engine. Here, leader_test.go and view_test.go connect it to a
// cluster, and backend_test.go to the cloud.
//
//	HAWSER_HISTORIES=20000 HAWSER_FIRST_SEED=1 go test -run TestHistories ./test/simulation/
//	HAWSER_SEED=17 go test -run TestReplay ./test/simulation/   # shrinks one history, and prints its trace
package simulation

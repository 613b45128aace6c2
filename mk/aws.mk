# The one target that reaches a real account, and only when it is told to. `make test` runs it against stand-ins.

.PHONY: test-aws bin/awscheck

bin/awscheck:
	go build -o $@ ./test/awscheck

# With exec, the SIGTERM that make passes on reaches the program, and make waits for its clean-up.
test-aws: bin/awscheck ## Try the AWS backend in your own account (VPC, CONFIRM; see docs/how-it-works/testing.md)
	@exec bin/awscheck -vpc="$$VPC" -confirm="$$CONFIRM" -clean="$$CLEAN" $(AWSFLAGS)

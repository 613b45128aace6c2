// Command hawser ties Kubernetes Services to load balancers outside the cluster.
package main

import (
	"os"

	"hawser.dev/hawser/internal/cli"
)

func main() { os.Exit(cli.Main()) }

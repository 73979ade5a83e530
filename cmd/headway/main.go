// Command headway is the Helm release controller and its command line.
package main

import (
	"os"

	"github.com/headwaycd/headway/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}

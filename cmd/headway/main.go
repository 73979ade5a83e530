// Command headway is the Helm release controller and its command line.
package main

import (
	"os"

	"github.com/headwaycd/headway/internal/cli"
	"github.com/headwaycd/headway/internal/render"
)

func main() {
	render.ServeIfChild()
	os.Exit(cli.Main())
}

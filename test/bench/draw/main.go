// Command draw makes the charts and tables of docs/performance.md from the
// figures that the benchmark has left in docs/bench/results.json.
package main

import (
	"flag"
	"fmt"
	"os"

	"varve/test/bench/results"
)

func main() {
	docs := flag.String("docs", "docs", "the manual's `directory`")
	flag.Parse()
	if err := results.Publish(*docs); err != nil {
		fmt.Fprintln(os.Stderr, "draw:", err)
		os.Exit(1)
	}
}

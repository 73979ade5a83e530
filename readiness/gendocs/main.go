// Command gendocs writes the catalogue of causes to the Markdown file that it is given.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/headwaycd/headway/readiness"
)

const introduction = `<!-- Generated from readiness/catalogue.go by "go generate ./readiness". DO NOT EDIT. -->

# Causes

When a release is not ready, Headway gives a verdict, a code and one line. The line leads from the release's object
down to the root cause:

    Deployment shop/web -> Pod shop/web-6d4b75cb6d-* -> Secret shop/db: it does not exist

The code, here ` + "`SecretMissing`" + `, is stable, and is the reason of the ` + "`Blocked`" + ` condition. The same fault
gives the same line: the random part of a Pod's name is shown as ` + "`*`" + `, and counters are left out.

| Verdict | Meaning |
|---|---|
| Progressing | Work is under way. |
| Blocked | Something outside must change, and the cause names it. The wait goes on. |
| Failed | This attempt is over. Another may succeed. |
| Terminal | The chart, values and spec alone make success impossible. |

Doubt means Blocked, and text that Headway does not know is never Terminal. Some codes are Progressing at first and
Blocked once they last; [Go packages](go-packages.md#when-slow-becomes-blocked) gives the times.
`

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gendocs FILE")
	}
	if err := os.WriteFile(os.Args[1], []byte(page()), 0o644); err != nil { //nolint:gosec // A page of the manual, at the path that go:generate gives.
		log.Fatal(err)
	}
}

func page() string {
	var text strings.Builder
	text.WriteString(introduction)
	stage := ""
	for _, entry := range readiness.Catalogue() {
		if entry.Stage != stage {
			stage = entry.Stage
			fmt.Fprintf(&text, "\n## %s\n\n| Code | What is wrong | Next step |\n|---|---|---|\n", stage)
		}
		fmt.Fprintf(&text, "| `%s` | %s | %s |\n", entry.Code, entry.Summary, entry.NextStep)
	}
	return text.String()
}

package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/headwaycd/headway/internal/cli/screen"
)

// The exit codes, which docs/cli.md documents.
const (
	exitOK = 0
	// exitNo is the answer no: not ready, failed, timed out, different, or not safe to switch.
	exitNo = 1
	// exitTrouble means that there is no answer: bad usage or input, or a cluster that cannot be asked.
	exitTrouble = 2
	// exitTerminal means that trying the same again cannot succeed.
	exitTerminal = 3
	// exitLocked means that someone else is working on the release.
	exitLocked = 4
)

// exitError ends a command with a code other than exitTrouble. Without err, the output has said it all.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit code %d", e.code)
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

// exit ends a command with a code and no further message.
func exit(code int) error {
	if code == exitOK {
		return nil
	}
	return &exitError{code: code}
}

// conclude prints a command's error, and returns its exit code.
func conclude(stderr io.Writer, err error) int {
	if err == nil {
		return exitOK
	}
	coded, ok := errors.AsType[*exitError](err)
	if !ok {
		coded = &exitError{code: exitTrouble, err: err}
	}
	if coded.err != nil {
		fmt.Fprintln(stderr, screen.New(stderr).Paint(screen.Red, "Error:"), screen.Text(err.Error()))
	}
	return coded.code
}

package scale

import (
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"tidelock.dev/tidelock/e2e/program"
)

// run returns a tidelock run of the workload, with its files in a new folder.
func run(t *testing.T, w workload, sources [][]row) *exec.Cmd {
	folder := t.TempDir()
	check(t, os.Mkdir(filepath.Join(folder, "tmp"), 0o700))
	check(t, os.WriteFile(filepath.Join(folder, "pipeline.yaml"), []byte(w.pipeline()), 0o600))
	command := program.Command(t, folder, "tidelock", "run", "pipeline.yaml", "-o", "csv")
	command.Env = append(os.Environ(), "TMPDIR="+filepath.Join(folder, "tmp"))
	for i, rows := range sources {
		text := []byte("at,key," + w.values[i])
		for _, r := range rows {
			text = csv(append(text, "\n0"...), []int64{r.key, r.value})
		}
		check(t, os.WriteFile(filepath.Join(folder, w.values[i]), text, 0o600))
		command.Args = append(command.Args, "--input", w.values[i]+"s="+w.values[i])
	}
	return command
}

// onDisk gives a command a temporary folder of this size. The mount is in a namespace of its own, and ends with it.
func onDisk(t *testing.T, size string, command *exec.Cmd) *exec.Cmd {
	mounting := func(arguments ...string) *exec.Cmd {
		script := `mount -t tmpfs -o size=` + size + ` tmpfs "$TMPDIR" && exec "$@"`
		wrapped := exec.Command("unshare", append([]string{"--map-root-user", "--mount", "sh", "-c", script, "sh"}, arguments...)...)
		wrapped.Dir, wrapped.Env = command.Dir, command.Env
		return wrapped
	}
	if said, err := mounting("true").CombinedOutput(); err != nil {
		t.Skipf("no tmpfs can be mounted: %v: %s", err, said)
	}
	return mounting(command.Args...)
}

func failsSaying(t *testing.T, command *exec.Cmd, phrases ...string) {
	t.Helper()
	var printed, said strings.Builder
	command.Stdout, command.Stderr = &printed, &said
	check(t, command.Start())
	defer time.AfterFunc(patience, func() { _ = command.Process.Kill() }).Stop()
	err := command.Wait()
	t.Log(strings.TrimSpace(said.String()))
	for _, phrase := range phrases {
		if command.ProcessState.ExitCode() != 1 || printed.Len() > 0 || !strings.Contains(said.String(), phrase) {
			t.Errorf("it should print no row, say %q and exit with 1; it printed %.200q and ended with %v", phrase, &printed, err)
		}
	}
}

// square gives a join of side × side pairs.
func square(side int) [][]row {
	random := rand.New(rand.NewPCG(1, 2))
	return [][]row{draw(side, 1, random), draw(side, 1, random)}
}

func TestAFullDiskIsANamedFailureAndGivesNoRow(t *testing.T) {
	t.Run("with spilled rows", func(t *testing.T) {
		t.Parallel()
		command := run(t, sorting, anyKeys(1_000_000, rand.New(rand.NewPCG(1, 2))))
		command.Args = append(command.Args, "--secure-memory", "2Mi")
		failsSaying(t, onDisk(t, "4m", command), "the disk is full", "no space left on device")
	})
	t.Run("with the result", func(t *testing.T) {
		t.Parallel()
		failsSaying(t, onDisk(t, "8m", run(t, join, square(700))), "the disk is full", "storing results")
	})
}

func needsFull(t *testing.T) {
	if !*full {
		t.Skip("it is slow: use make e2e-scale")
	}
}

func TestAResultPastTheLimitIsANamedFailure(t *testing.T) {
	needsFull(t)
	failsSaying(t, run(t, join, square(5000)), "512 MiB") // 25 million rows of 32 bytes
}

// To a sender, the verifier and the reader, lanes that stand still are lanes that take long over a window.
func TestNobodyGivesUpOnALongClose(t *testing.T) {
	needsFull(t)
	command := run(t, sorting, nil)
	command.Args = append(command.Args, "--input", "-")
	pipe, err := command.StdinPipe()
	check(t, err)
	p := program.Start(t, command)
	_, err = io.WriteString(pipe, "at,key,value\n0,1,1\n86400,2,2\n86400,3,3\n")
	check(t, err)
	program.Eventually(t, "the first window is printed", func() (string, bool) { return p.Stdout(), strings.HasSuffix(p.Stdout(), ",1,1\n") })

	lanes := children(t, p.ID())
	signal := func(signal syscall.Signal) {
		for _, lane := range lanes {
			check(t, syscall.Kill(lane, signal))
		}
	}
	func() {
		signal(syscall.SIGSTOP)
		defer signal(syscall.SIGCONT)
		check(t, pipe.Close())
		time.Sleep(70 * time.Second) // past every patience, and a round of attestation
	}()
	p.Expect(0)
	const day = "1970-01-02T00:00:00Z,1970-01-03T00:00:00Z"
	if !strings.HasSuffix(p.Stdout(), ",1,1\n"+day+",3,3\n"+day+",2,2\n") || !strings.Contains(p.Stderr(), "results: 2 Verified") {
		t.Errorf("it printed\n%s", p.Stdout())
	}
}

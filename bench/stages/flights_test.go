package stages

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/plan"
)

const (
	// copies of the year's flights make the input. None of their rows is late.
	copies = 8
	// delayed is how many of a year's flights arrived late, by the case flights-delayed.
	delayed = 133_004
)

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// flights writes the input as plain CSV, and returns its path and its size.
func flights(b *testing.B) (string, int64) {
	packed, err := os.Open(filepath.Join(program.Root(b), "..", "shared", "data", "flights", "nycflights13-flights.csv.gz"))
	if err != nil {
		b.Skip("the flights are in ../shared, which is not there")
	}
	defer packed.Close()
	unpacked, err := gzip.NewReader(packed)
	check(b, err)
	year, err := io.ReadAll(unpacked)
	check(b, err)
	_, rows, _ := bytes.Cut(year, []byte("\n"))
	path, input := filepath.Join(b.TempDir(), "flights.csv"), slices.Concat(year, bytes.Repeat(rows, copies-1))
	check(b, os.WriteFile(path, input, 0o600))
	return path, int64(len(input))
}

// measure runs a command that reads the flights from standard input and prints CSV, and checks its total.
// MB/cpu-s counts the processor time of all its processes, and so depends less on what else the machine does.
func measure(b *testing.B, input string, size int64, arguments ...string) {
	b.SetBytes(size)
	var seconds float64
	for b.Loop() {
		file, err := os.Open(input)
		check(b, err)
		command := exec.Command(arguments[0], arguments[1:]...)
		var said bytes.Buffer
		command.Stdin, command.Stderr = file, &said
		output, err := command.Output()
		if file.Close(); err != nil {
			b.Fatalf("%v\n%s", err, &said)
		}
		seconds += (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds()

		rows, err := csv.NewReader(bytes.NewReader(output)).ReadAll()
		check(b, err)
		total := 0
		for _, row := range rows[1:] {
			count, _ := strconv.Atoi(row[slices.Index(rows[0], "flights")])
			total += count
		}
		if total != copies*delayed {
			b.Fatalf("it counts %d flights, and there are %d", total, copies*delayed)
		}
	}
	b.ReportMetric(float64(size)*float64(b.N)/1e6/seconds, "MB/cpu-s")
}

// Each row is a whole command. For Tidelock that is the sender, the engine, one lane, NATS, the verifier and the reader.
func BenchmarkOneCore(b *testing.B) {
	input, size := flights(b)
	oneCore := []string{"taskset", "--cpu-list", "0"}
	b.Run("plain", func(b *testing.B) {
		file, err := os.ReadFile("flights-lua.yaml")
		check(b, err)
		compiled, err := plan.CompileFile("flights-lua.yaml", file)
		check(b, err)
		arguments := append(slices.Clone(oneCore), "lua5.4", "plain.lua")
		for _, script := range compiled.Program.Scripts {
			arguments = append(arguments, script.Code)
		}
		measure(b, input, size, arguments...)
	})
	for _, job := range []string{"lua", "csv", "builtin"} {
		b.Run(job, func(b *testing.B) {
			run := []string{program.Root(b, "bin", "tidelock"), "run", "flights-" + job + ".yaml", "--input", "-", "--lanes", "1", "-o", "csv"}
			measure(b, input, size, slices.Concat(oneCore, run)...)
		})
	}
}

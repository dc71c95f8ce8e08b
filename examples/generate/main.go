// Generate writes the examples' input files, which are made up. Run it in examples/: go run ./generate
package main

import (
	"bytes"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"strings"
	"time"
)

var start = time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)

func main() {
	for path, write := range map[string]func(*bytes.Buffer, *rand.Rand){
		"room-temperature/readings.csv": rooms,
		"pump-alerts/readings.jsonl":    pumps,
		"power-sliding/readings.csv":    circuits,
	} {
		var out bytes.Buffer
		write(&out, rand.New(rand.NewPCG(1, 2)))
		if err := os.WriteFile(path, out.Bytes(), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

func rooms(out *bytes.Buffer, random *rand.Rand) {
	out.WriteString("measured_at,room,celsius\n")
	for tick := range 24 {
		for i, room := range []string{"kitchen", "lab", "server room"} {
			celsius := []float64{21, 19.5, 24 + float64(tick)/6}[i] + random.Float64()
			if room == "lab" && tick%7 == 3 {
				celsius = 122.2 // what this sensor reads when its battery sags
			}
			fmt.Fprintf(out, "%s,%s,%.1f\n", start.Add(time.Duration(10*tick+i)*time.Second).Format(time.RFC3339), room, celsius)
		}
	}
}

func pumps(out *bytes.Buffer, random *rand.Rand) {
	for tick := range 60 {
		fmt.Fprintf(out, `{"ts":%d,"device":{"id":"pump-%d"},"bearing":{"celsius":%.1f,"mm_per_s":%.2f}}`+"\n",
			start.Add(time.Duration(tick)*2500*time.Millisecond).UnixMilli(), 1+tick%3, 74+6*random.NormFloat64(), 4+1.6*random.NormFloat64())
	}
}

func circuits(out *bytes.Buffer, random *rand.Rand) {
	out.WriteString("Date;Time;Circuit;Volts;Amps\n")
	for minute := range 20 {
		for i, circuit := range []string{"kiln", "lights"} {
			numbers := fmt.Sprintf("%.1f;%.2f", 228+4*random.Float64(), []float64{11, 1.5}[i]*(1+random.Float64()/3))
			fmt.Fprintf(out, "%s;%s;%s\n", start.Add(time.Duration(minute)*time.Minute).Format("02.01.2006;15:04"), circuit, strings.ReplaceAll(numbers, ".", ","))
		}
	}
}

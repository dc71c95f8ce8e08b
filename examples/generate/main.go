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
		"dearest-trips/readings.csv":    trips,
		"taxis-at-work/readings.csv":    trips,
		"typical-fares/readings.csv":    trips,
		"parcel-weights/labels.csv":     labels,
		"parcel-weights/scale.jsonl":    scale,
		"warm-freezers/readings.jsonl":  freezers,
		"water-use/readings.csv":        water,
		"hungry-plugs/readings.csv":     plugs(5, 4, 2),
		"load-forecast/readings.csv":    plugs(2, 2, 5),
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

func at(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }

func trips(out *bytes.Buffer, random *rand.Rand) {
	out.WriteString("ended_at,taxi,district,fare\n")
	for trip := range 48 {
		district := random.IntN(3)
		fmt.Fprintf(out, "%s,taxi-%02d,%s,%.2f\n", at(25*trip).Format(time.RFC3339), 1+random.IntN(20),
			[]string{"airport", "harbour", "old town"}[district], []float64{30, 12, 6}[district]*(1+random.Float64()))
	}
}

const parcels = 30

func declaredGrams(parcel int) int { return 250 * (1 + parcel*7%12) }

func labels(out *bytes.Buffer, _ *rand.Rand) {
	out.WriteString("scanned_at,parcel,grams\n")
	for parcel := range parcels {
		fmt.Fprintf(out, "%s,P%d,%d\n", at(20*parcel).Format(time.RFC3339), 1000+parcel, declaredGrams(parcel))
	}
}

func scale(out *bytes.Buffer, random *rand.Rand) {
	for parcel := range parcels {
		grams := declaredGrams(parcel) - 40 + random.IntN(60)
		if random.IntN(4) == 0 {
			grams += random.IntN(900)
		}
		if parcel%11 != 5 { // some miss the scale
			fmt.Fprintf(out, `{"ts":%d,"parcel":"P%d","grams":%d}`+"\n", at(20*parcel+4).Unix(), 1000+parcel, grams)
		}
	}
}

func water(out *bytes.Buffer, random *rand.Rand) {
	out.WriteString("read_at,meter,litres\n")
	for tick := range 11 {
		for i, meter := range []string{"boiler", "canteen", "wash bay"} {
			fmt.Fprintf(out, "%s,%s,%d\n", at(300*tick+275+random.IntN(50)).Format(time.RFC3339), meter, 10+random.IntN([]int{40, 90, 400}[i]))
		}
	}
}

// plugs reads each plug twice a minute. House 2 is silent in the third.
func plugs(houses, each, minutes int) func(*bytes.Buffer, *rand.Rand) {
	return func(out *bytes.Buffer, random *rand.Rand) {
		out.WriteString("ts,house,plug,watts\n")
		for tick := range 2 * minutes {
			for i := range houses * each {
				if house := 1 + i/each; house != 2 || tick/2 != 2 {
					fmt.Fprintf(out, "%d,%d,%d,%.1f\n", at(30*tick).Unix(), house, 1+i%each, float64(20+i*37%5*60)*(0.5+random.Float64()))
				}
			}
		}
	}
}

func freezers(out *bytes.Buffer, random *rand.Rand) {
	for tick := range 20 {
		for i, unit := range []string{"freezer-1", "freezer-2", "fridge-1"} {
			probes := make([]string, 2+i%2)
			for j := range probes {
				if probes[j] = "null"; random.IntN(8) > 0 {
					probes[j] = fmt.Sprintf("%.1f", []float64{-18, -18.5 + float64(tick)/5, 4}[i]+2*random.NormFloat64())
				}
			}
			fmt.Fprintf(out, `{"ts":%d,"unit":%q,"probes":[%s]}`+"\n", at(60*tick+i).Unix(), unit, strings.Join(probes, ","))
		}
	}
}

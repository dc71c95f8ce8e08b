package input

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"tidelock.dev/tidelock/wire"
)

// The two rows that most tests expect, and the clean file that holds them.
const (
	t0, t1     = "2024-03-04T10:00:00Z", "2024-03-04T10:01:00Z"
	row0, row1 = t0 + ` "café" 21.5`, t1 + ` "hall" -3`

	header       = "time,room,celsius\n"
	line0, line1 = t0 + ",café,21.5\n", t1 + ",hall,-3\n"
	clean        = header + line0 + line1
)

func replace(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }

func utf16(t *testing.T, order unicode.Endianness, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestFilesAsPeopleSaveThemGiveTheCleanResult(t *testing.T) {
	for name, text := range map[string]string{
		"clean":                           clean,
		"gzipped":                         gzipped(t, clean),
		"two gzip files joined":           gzipped(t, header+line0) + gzipped(t, header+line1),
		"a byte order mark":               "\ufeff" + clean,
		"UTF-16 with tabs, as from Excel": utf16(t, unicode.LittleEndian, replace(clean, ",", "\t", "\n", "\r\n")),
		"big-endian UTF-16, gzipped":      gzipped(t, utf16(t, unicode.BigEndian, clean)),
		"CRLF":                            replace(clean, "\n", "\r\n"),
		"CR":                              replace(clean, "\n", "\r"),
		"CR twice before LF":              replace(clean, "\n", "\r\r\n"),
		"a stray CR within a row":         header + t0 + ",café\r,21.5\n" + line1,
		"no last line end":                strings.TrimSuffix(clean, "\n"),
		"semicolons":                      replace(clean, ",", ";"),
		"semicolons and decimal commas":   replace(clean, ",", ";", ".", ","),
		"bars":                            replace(clean, ",", "|"),
		"Excel's sep= line":               "sep=^\n" + replace(clean, ",", "^"),
		"spaces round the cells":          replace(clean, ",", " , "),
		"every cell in quotes":            `"` + strings.TrimSuffix(replace(clean, ",", `", "`, "\n", "\"\n\""), `"`),
		"an empty last column":            replace(clean, "\n", ",\n"),
		"empty cells past the header":     header + replace(line0+line1, "\n", ",,\n"),
		"empty rows":                      "\n,,\n" + header + "  \n" + line0 + ",,,\n\"\",\"\"\n" + line1 + "\n\n",
		"a title and export details":      "Room report,,\n# Exported: 2024-03-05\ntime,10:15\n\"Site 5\n,,\n" + clean,
		"another case and padding":        "TIME ,\u00a0Room,Celsius\n" + line0 + line1,
		"other columns, in another order": "celsius,\"note\n(free)\",room,time\n21.5,\"a, \"\"b\"\"\nc\",café," + t0 + "\n-3,5\" pipe,hall," + t1,
		"the header again":                header + line0 + "\ufeff" + strings.ToUpper(header) + line1,
		"the header again, reordered":     header + line0 + "room,time,celsius\nhall," + t1 + ",-3\n",
		"a true minus sign":               replace(clean, ",-3", ",\u22123"),
		"an exact name beside its twin":   "time,room,celsius,Room\n" + line0 + line1,
	} {
		t.Run(name, func(t *testing.T) { check(t, text, rooms(), row0, row1) })
	}
}

func TestTextSettings(t *testing.T) {
	const body = line0 + line1
	both := []string{row0, row1}
	named := wire.SourceText{Columns: roomColumns}
	for name, test := range map[string]struct {
		settings wire.SourceText
		text     string
		want     []string
	}{
		"columns name a file with no header":      {named, body, both},
		"a NUL in a cell does not make it binary": {named, t0 + ",a\x00,1", []string{t0 + ` "a\x00" 1`}},
		"the delimiter of such a file is found":   {named, replace(body, ",", ";", ".", ","), both},
		"a header is skipped despite columns":     {named, "Time,Room,Celsius\n" + body, both},
		"so is one with a column renamed":         {named, "time,room,temp\n" + body, both},
		"a header in other words is rejected":     {named, "at,where,c\n" + body, []string{"rejected line 1: …remove text.columns", row0, row1}},
		"a header that disagrees with columns ends the input": {named, "time,celsius,room\n" + body,
			[]string{"unusable in: line 1: …another order than text.columns…"}},
		"a title does not settle the delimiter": {named, "Rooms, March, 2024\n" + replace(body, ",", "\t"), []string{"rejected line 1: …", row0, row1}},
		"spaces are not guessed":                {named, replace(body, ",", " "), []string{`unusable in: line 1: …text.delimiter to "whitespace"…`}},
		"columns must hold the source's": {wire.SourceText{Columns: []string{"time", "room", "celcius"}}, body,
			[]string{`unusable in: text.columns has no column "celsius" (the nearest is "celcius")…`}},
		"whitespace means runs of it": {wire.SourceText{Delimiter: "whitespace"}, "  time \t room celsius \n " + t0 + `   "big hall"  2  `, []string{t0 + ` "big hall" 2`}},
		"with one space, empty cells keep their place": {wire.SourceText{Delimiter: " ", Columns: roomColumns}, t0 + "  7\n" + t1 + `  "8" `,
			[]string{t0 + " null 7", t1 + " null 8"}},
		"a delimiter may take two bytes": {wire.SourceText{Delimiter: "§"}, replace(clean, ",", "§"), both},
		"a wrong delimiter is named":     {wire.SourceText{Delimiter: ";"}, clean, []string{`unusable in: line 1: the header is separated by ","…text.delimiter…`}},
		"a long delimiter is refused":    {wire.SourceText{Delimiter: "::"}, clean, []string{`unusable in: text.delimiter is "::"…`}},
		"decimal settles 1,234":          {wire.SourceText{Decimal: ","}, header + t0 + `,a,"1,234"`, []string{t0 + ` "a" 1.234`}},
		"decimal rules out the other mark": {wire.SourceText{Decimal: ","}, header + t0 + ",a,1.234",
			[]string{"rejected line 2: …thousands separator…"}},
		"nulls apply to every type": {wire.SourceText{Nulls: []string{"-", "-999"}}, header + t0 + ",-,-999\n" + t1 + ",--,-9990",
			[]string{t0 + " null null", t1 + ` "--" -9990`}},
	} {
		t.Run(name, func(t *testing.T) { check(t, test.text, roomsWith(test.settings), test.want...) })
	}
}

func TestFaultsInDelimitedText(t *testing.T) {
	const semi = "time;room;celsius\n"
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"an empty input has no rows":     {"", nil},
		"nor has one of blank lines":     {"\ufeff\n \n", nil},
		"nor a header alone":             {header, nil},
		"a short row ends in nulls":      {header + t0 + "\n", []string{t0 + " null null"}},
		"NA is null in numbers only":     {header + t0 + ",NA,NA\n", []string{t0 + ` "NA" null`}},
		"quotes keep what is in them":    {header + t0 + ",\" a,\"\"\r\n\r\nb \",1\r\nx\n", []string{t0 + ` " a,\"\n\nb " 1`, "rejected line 5: …"}},
		"a row in a cell stays text":     {header + t0 + ",\"\n" + line1 + "\",1\n", []string{t0 + ` "\n` + t1 + `,hall,-3\n" 1`}},
		"a row with no time is rejected": {header + ",a,1\n" + line1, []string{`rejected line 2: the row has no time: "time" is empty or missing`, row1}},
		"so is a row with a cell too many": {header + t0 + ",a,21,5\n" + line1,
			[]string{"rejected line 2: the row has 4 cells, but the header has 3…", row1}},
		"and a row of units or totals": {header + ",,°C\n" + line0 + "Total,,21.5\n", []string{"rejected line 2: …", row0, `rejected line 4: time: "Total" is not…`}},
		"and a row above the header":   {line0 + header + line1, []string{"rejected line 1: the row stands above the header, which is on line 2", row1}},
		"and text that is not UTF-8":   {header + t0 + ",caf\xe9,1\n", []string{`rejected line 2: field room: "caf\xe9" is not UTF-8…`}},
		"a quote left open costs one row": {header + t0 + ",\"a,1\n" + line0 + line1,
			[]string{"rejected line 2: a quote is not closed…", row0, row1}},
		"it does not pair with a later cell's quote": {header + t0 + ",\"a,1\n" + line0 + t1 + ",\"hall\",-3\nx\n",
			[]string{"rejected line 2: a quote is unbalanced…", row0, row1, "rejected line 5: …"}},
		"nor make a row that is too wide": {header + t0 + ",a,\"1\n" + t1 + ",b\",2\n",
			[]string{"rejected line 2: a quote is unbalanced…", t1 + ` "b\"" 2`}},
		"a decimal comma among commas names its setting": {header + t0 + `,a,"21,5"`, []string{`rejected line 2: …set text.decimal to ","`}},
		"1,234 alone is ambiguous":                       {semi + t0 + ";a;1,234\n", []string{`unusable in: line 2: field celsius: "1,234" could…text.decimal…`}},
		"1,234 after 0,5 is not":                         {semi + t0 + ";a;0,5\n" + t1 + ";b;1,234\n", []string{t0 + ` "a" 0.5`, t1 + ` "b" 1.234`}},
		"0,5 after 1.234 ends the input":                 {semi + t0 + ";a;1.234\n" + t1 + ";b;0,5\n", []string{t0 + ` "a" 1.234`, "unusable in: line 3: …text.decimal…"}},
		"thousands separators are named":                 {semi + t0 + ";a;1.234,5\n", []string{"rejected line 2: …without thousands separators"}},
		"a missing column lists the others": {"Report\ntime,Room Name,celcius\n" + line0,
			[]string{`unusable in: line 2: the header has no column "room" (the nearest is "Room Name") or "celsius" (the nearest is "celcius"); ` +
				`its columns are "time", "Room Name", "celcius"; …`}},
		"a file with no header asks for columns": {line0 + line1, []string{"unusable in: line 1: …set text.columns…"}},
		"a header with spaces asks which kind":   {replace(clean, ",", " "), []string{`unusable in: line 1: …"whitespace"…`}},
		"a column twice is ambiguous":            {"time,room,celsius,room\n", []string{`unusable in: line 1: the header has "room" twice, as columns 2 and 4…`}},
		"a later header may not drop a column":   {header + line0 + "room,time\n", []string{row0, `unusable in: line 3: the header has no column "celsius"…`}},
		"a workbook is not text":                 {"PK\x03\x04\x14\x00", []string{"unusable in: line 1: this is not text…"}},
		"nor is UTF-16 without its mark":         {utf16(t, unicode.LittleEndian, clean)[2:], []string{"unusable in: line 1: …UTF-8…"}},
		"control codes do not reach a message":   {"\x1b[2Jx,y\n", []string{`unusable …its columns are "\x1b[2Jx", "y"…`}},
	} {
		t.Run(name, func(t *testing.T) { check(t, test.text, rooms(), test.want...) })
	}
}

func TestHeadersAmongRowsOfStrings(t *testing.T) {
	two := wire.Source{Fields: []wire.Field{field("name", wire.String), field("caf\u00e9", wire.String)}}
	check(t, "name,cafe\u0301\nname,b\nNAME,café\nc,name\n", two, `"name" "b"`, `"c" "name"`)

	one := wire.Source{Fields: two.Fields[:1]}
	check(t, "name\na\nname\n", one, `"a"`, `"name"`)
}

func TestOneColumnMayHaveDecimalCommas(t *testing.T) {
	source := wire.Source{Fields: []wire.Field{field("v", wire.Float64)}, Text: wire.SourceText{Decimal: ","}}
	check(t, "v\n21,5\n", source, "21.5")
	source.Text.Columns = []string{"v"}
	check(t, "21,5\n", source, "21.5")
}

func TestAThousandAmongSemicolonsIsNotReadAsOne(t *testing.T) {
	check(t, "a;n\nx;1.000\n", wire.Source{Fields: []wire.Field{field("n", wire.Int32)}}, "unusable in: line 2: …text.decimal…")
}

func TestPlainLinesOfAnyLengthSplitAtEachSeparator(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for length := range 2000 {
		line := make([]byte, length%200)
		for i := range line {
			line[i] = ",,a-\xac\x00"[random.IntN(6)]
		}
		s := splitter{in: newLines(bytes.NewReader(append(line, '\n')))}
		if err := s.split(","); err != nil || !slices.EqualFunc(s.cells(), bytes.Split(line, []byte(",")), bytes.Equal) {
			t.Fatalf("%q gave %q and %v", line, s.cells(), err)
		}
	}
}

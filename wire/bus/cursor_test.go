package bus

import "testing"

func TestACursorGivesWhatNextDoesInAnyOrder(t *testing.T) {
	b, ctx := provisioned(t)
	put(ctx, t, b, log1, "a", "b")
	put(ctx, t, b, LogSubject(edge2), "elsewhere")
	put(ctx, t, b, log1, "c", "d")
	cursor := b.Cursor(log1)
	defer cursor.Close()
	for _, after := range []uint64{0, 1, 2, 4, 5, 1, 1, 0, 4, 3} {
		want, err := b.Next(ctx, log1, after)
		check(t, err)
		got, err := cursor.Next(ctx, after)
		check(t, err)
		equal(t, "the sequence", got.Sequence, want.Sequence)
		equal(t, "the bytes", got.Data, want.Data)
	}
}

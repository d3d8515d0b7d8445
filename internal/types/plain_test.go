package types

import "testing"

// FuzzPlainParser checks that the short way to a value gives what the long way does.
func FuzzPlainParser(f *testing.F) {
	for _, seed := range []string{
		"", "-", "0", "-0", "1", "true", "127", "128", "-128", "-129", "32768", "2147483648", "9223372036854775807", "-9223372036854775809", "007", "+1", " 1", "1.", ".5", "-.5",
		"1.005", "999.99", "999.995", "1000.00", "0.1", "1e3", "16777217", "0.30000000000000004", "123456789012345678.9", "1e999", "nan", "0x10", "1_0", "abcd", "é€😀",
		"2024-02-29", "2023-02-29", "0000-00-00", "0000-01-01", "9999-12-31", "2026-13-01", "2026-01-01 23:59:59", "2026-01-01T24:00:00", "2026-01-01 01:02:03.1234567",
		"2026-01-01 01:02:03.5", "2026-01-01 01:02:60",
	} {
		f.Add(seed)
	}
	kinds := []Type{Of(Boolean), Of(TinyInt), Of(SmallInt), Of(Int), Of(BigInt), Of(LargeInt), Of(Float), Of(Double), Of(Date), Of(Datetime), DecimalOf(5, 2), DecimalOf(38, 10)}
	f.Fuzz(func(t *testing.T, text string) {
		for _, kind := range kinds {
			var got Value
			if parse := PlainParser(kind); parse != nil && parse(text, &got) {
				if want, err := Convert(NewString(text), Of(Varchar), kind); err != nil || got != want {
					t.Errorf("%q as %v is %v, not %v, %v", text, kind, got, want, err)
				}
			}
		}
	})
}

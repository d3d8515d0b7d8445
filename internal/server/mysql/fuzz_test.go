package mysql

import (
	"testing"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/types"
)

func FuzzPackets(f *testing.F) {
	f.Add([]byte("\x00\x01\x08\x00\x0c\x00\xfe\x00\x01\x00\x00\x00\x00\x00\x00\x00\x04\xe8\x07\x02\x1d\x02hi"))
	f.Add([]byte("\x04\x01\xf6\x00\x05\x00\x06\x00\x031.5\x00\x00\x00\x00\x00\x00\xf0\x3f"))
	f.Fuzz(func(t *testing.T, data []byte) {
		parseLogin(data)
		p := &prepared{Statement: &session.Statement{Parameters: 3}, parameters: make([]types.Constant, 3)}
		if p.readParameters(&reader{data: data}) != nil {
			return
		}
		for _, parameter := range p.parameters {
			if !parameter.Type.Holds(parameter.Value.Num) || parameter.Type.IsString() && !utf8.ValidString(parameter.Value.Str) {
				t.Fatalf("%+v is not a value of its type", parameter)
			}
		}
	})
}

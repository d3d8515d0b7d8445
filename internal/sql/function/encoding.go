package function

import (
	"crypto"
	"crypto/md5"
	_ "crypto/sha256" // for sha2
	_ "crypto/sha512" // for sha2
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/twmb/murmur3"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

var (
	hexOfText   = ofBytes("hex", nil, func(text string) string { return fmt.Sprintf("%X", text) })
	hexOfNumber = computed("hex of number", nil, func(v types.Row) types.Value {
		return types.NewString(fmt.Sprintf("%X", v[0].Num.Lo))
	}, varchar, bigint)
)

// ofBytes is ofText for a function that takes a VARBINARY too.
func ofBytes(name string, sql speller, compute func(string) string) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		if args[0].Type().Kind != types.Varbinary {
			return ofText(name, sql, compute)(args)
		}
		return computed(name, sql, func(v types.Row) types.Value { return types.NewString(compute(v[0].Str)) }, varchar, varbinary)(args)
	}
}

// binaryFormats are the ways in which text spells bytes.
var binaryFormats = map[string]struct {
	encode func([]byte) string
	decode func(string) ([]byte, error)
}{
	"hex":      {func(b []byte) string { return fmt.Sprintf("%X", b) }, hex.DecodeString},
	"encode64": {base64.StdEncoding.EncodeToString, base64.StdEncoding.DecodeString},
	"utf8":     {func(b []byte) string { return string(b) }, func(text string) ([]byte, error) { return []byte(text), nil }},
}

// recoding resolves to_binary or from_binary.
func recoding(name string, from, to types.Type) resolver {
	return defaulting(2, String("hex"), checked(name, nil, func(v types.Row) (types.Value, error) {
		format, known := binaryFormats[strings.ToLower(v[1].Str)]
		if !known {
			return types.Value{}, fault.New(fault.Invalid, "the format of %s must be hex, encode64 or utf8", name)
		}
		var result types.Value
		if to == varchar {
			result, _ = types.Convert(types.NewString(format.encode([]byte(v[0].Str))), varbinary, varchar)
		} else if decoded, invalid := format.decode(v[0].Str); invalid == nil {
			result = types.NewString(string(decoded))
		}
		return result, nil
	}, to, from, varchar))
}

func resolveHex(args []plan.Expr) (plan.Expr, error) {
	if t := args[0].Type(); t.HasBytes() || t.IsTemporal() {
		return hexOfText(args)
	}
	return hexOfNumber(args)
}

// decoding resolves a function that gives the bytes that a string spells, or invalid if it spells none.
func decoding(name string, decode func(string) ([]byte, error), invalid types.Value) resolver {
	return checked(name, nil, func(v types.Row) (types.Value, error) {
		switch decoded, err := decode(v[0].Str); {
		case err != nil:
			return invalid, nil //nolint:nilerr // The dialect answers a string that spells nothing with a value.
		case !utf8.Valid(decoded):
			return types.Value{}, fault.New(fault.BadValue, "%s(%.40q) is not valid UTF-8, as every string must be", name, v[0].Str)
		default:
			return types.NewString(string(decoded)), nil
		}
	}, varchar, varchar)
}

var (
	unhex      = decoding("unhex", hex.DecodeString, types.NewString(""))
	fromBase64 = decoding("from_base64", base64.StdEncoding.DecodeString, types.Value{})
)

func toBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func md5Digest(text string) string { return fmt.Sprintf("%x", md5.Sum([]byte(text))) }

var sha2Hashes = map[int64]crypto.Hash{224: crypto.SHA224, 256: crypto.SHA256, 384: crypto.SHA384, 512: crypto.SHA512}

func sha2Digest(v types.Row) types.Value {
	kind, ok := sha2Hashes[v[1].Int()]
	if !ok {
		return types.Value{}
	}
	hash := kind.New()
	hash.Write([]byte(v[0].Str))
	return types.NewString(hex.EncodeToString(hash.Sum(nil)))
}

// murmurSeed is the one that StarRocks starts from.
const murmurSeed = 104729

func murmurHash(values types.Row) types.Value {
	hash := uint32(murmurSeed)
	for _, v := range values {
		hash = murmur3.SeedStringSum32(hash, v.Str)
	}
	return types.NewInt(int64(int32(hash)))
}

func parseURL(v types.Row) (types.Value, error) {
	address, invalid := url.Parse(strings.TrimSpace(v[0].Str))
	if invalid != nil {
		address = &url.URL{}
	}
	authority := address.Host
	if address.User != nil {
		authority = address.User.String() + "@" + authority
	}
	file := strings.TrimSuffix(address.EscapedPath()+"?"+address.RawQuery, "?")
	name := strings.ToUpper(v[1].Str)
	part, known := map[string]string{
		"PROTOCOL": address.Scheme, "HOST": address.Hostname(), "AUTHORITY": authority, "USERINFO": address.User.String(),
		"PATH": address.EscapedPath(), "FILE": file, "QUERY": address.RawQuery, "REF": address.EscapedFragment(),
	}[name]
	switch {
	case !known:
		return types.Value{}, fault.New(fault.Invalid, "%.40q is not a part of a URL", v[1].Str)
	case address.Scheme == "" || !utf8.ValidString(part) || part == "" && name != "PATH" && name != "FILE":
		return types.Value{}, nil
	}
	return types.NewString(part), nil
}

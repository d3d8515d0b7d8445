package blob

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Attributes are what is stored beside an object's bytes, by the names of S3's headers in small letters. They are never modified.
type Attributes map[string]string

// The names of attributes, and the starts of some.
const (
	ETag              = "etag"
	Tags              = "x-amz-tagging"
	ChecksumType      = "x-amz-checksum-type"
	ChecksumAlgorithm = "x-amz-checksum-algorithm"
	ChecksumPrefix    = "x-amz-checksum-"
	MetadataPrefix    = "x-amz-meta-"
)

// ContentHeaders are the attributes that say how to present an object.
var ContentHeaders = []string{"content-type", "content-encoding", "content-disposition", "content-language", "cache-control", "expires"}

// With returns the attributes with others over them. One that is empty is left out.
func (a Attributes) With(others Attributes) Attributes {
	all := make(Attributes, len(a)+len(others))
	maps.Copy(all, a)
	maps.Copy(all, others)
	maps.DeleteFunc(all, func(name, value string) bool { return value == "" && !strings.HasPrefix(name, MetadataPrefix) })
	return all
}

// Given returns those that a writer has chosen, or else those that follow from the bytes.
func (a Attributes) Given(given bool) Attributes {
	some := a.With(nil)
	maps.DeleteFunc(some, func(name, _ string) bool {
		return given != (name == Tags || strings.HasPrefix(name, MetadataPrefix) || slices.Contains(ContentHeaders, name))
	})
	return some
}

// Checksum returns the algorithm, in capitals, and the value of the one that the attributes have; nothing if they have none.
func (a Attributes) Checksum() (algorithm, value string) {
	for name, value := range a {
		if algorithm, found := strings.CutPrefix(name, ChecksumPrefix); found && name != ChecksumType && name != ChecksumAlgorithm {
			return strings.ToUpper(algorithm), value
		}
	}
	return "", ""
}

// The messages of S3 have a field for each algorithm, such as ChecksumCRC32.
const checksumField = "Checksum"

// ChecksumIn returns the checksum in a message of S3, to which a pointer is given.
func ChecksumIn(message any) Attributes {
	for field, value := range reflect.ValueOf(message).Elem().Fields() {
		if algorithm, found := strings.CutPrefix(field.Name, checksumField); found && field.Type == reflect.TypeFor[*string]() && !value.IsNil() && value.Elem().Len() > 0 {
			return Attributes{ChecksumPrefix + strings.ToLower(algorithm): value.Elem().String()}
		}
	}
	return nil
}

// PutChecksum is the reverse of ChecksumIn.
func (a Attributes) PutChecksum(message any) {
	if algorithm, value := a.Checksum(); algorithm != "" {
		if field := reflect.ValueOf(message).Elem().FieldByName(checksumField + algorithm); field.IsValid() {
			field.Set(reflect.ValueOf(&value))
		}
	}
}

// Package kafka reads a topic's partitions from given offsets. It commits none: those of a routine load commit with its rows.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/freshetdb/freshet/internal/fault"
)

// Source is the properties of FROM KAFKA.
type Source map[string]string

// The properties that other packages know.
const (
	Brokers    = "kafka_broker_list"
	Topic      = "kafka_topic"
	Partitions = "kafka_partitions"
	Offsets    = "kafka_offsets"
	// DefaultOffset is for the partitions that Offsets leaves out.
	DefaultOffset = "property.kafka_default_offsets"
)

var properties = strings.Fields(`kafka_default_offsets group.id client.id security.protocol sasl.mechanism sasl.mechanisms sasl.username sasl.password
	ssl.ca.pem ssl.certificate.pem ssl.key.pem`)

// patience is how long the brokers have to answer a question.
const patience = 10 * time.Second

// IsProperty reports whether a name is like those of a Source.
func IsProperty(name string) bool {
	return strings.HasPrefix(name, "kafka_") || strings.HasPrefix(name, "property.")
}

func (s Source) property(name string) string { return s["property."+name] }

func list(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

func (s Source) client(more ...kgo.Opt) (*kgo.Client, error) {
	for name := range s {
		if rest, ok := strings.CutPrefix(name, "property."); (!ok || !slices.Contains(properties, rest)) && !slices.Contains([]string{Brokers, Topic, Partitions, Offsets}, name) {
			return nil, fault.New(fault.Unsupported, "the Kafka property %.60q is not supported", name)
		}
	}
	if len(list(s[Brokers])) == 0 || len(list(s[Topic])) != 1 {
		return nil, fault.New(fault.Invalid, "FROM KAFKA needs a %s and one %s", Brokers, Topic)
	}
	options := append(more, kgo.SeedBrokers(list(s[Brokers])...), kgo.ClientID(cmp.Or(s.property("client.id"), "freshet")), kgo.MetadataMinAge(time.Second/4))
	protocol := strings.ToUpper(cmp.Or(s.property("security.protocol"), "PLAINTEXT"))
	if !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		return nil, fault.New(fault.Invalid, "the security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
	}
	if strings.HasSuffix(protocol, "SSL") {
		config, err := s.secure()
		if options = append(options, kgo.DialTLSConfig(config)); err != nil {
			return nil, err
		}
	}
	if user := (scram.Auth{User: s.property("sasl.username"), Pass: s.property("sasl.password")}); strings.HasPrefix(protocol, "SASL") {
		switch mechanism := strings.ToUpper(cmp.Or(s.property("sasl.mechanism"), s.property("sasl.mechanisms"), "PLAIN")); mechanism {
		case "PLAIN":
			options = append(options, kgo.SASL(plain.Auth{User: user.User, Pass: user.Pass}.AsMechanism()))
		case "SCRAM-SHA-256":
			options = append(options, kgo.SASL(user.AsSha256Mechanism()))
		case "SCRAM-SHA-512":
			options = append(options, kgo.SASL(user.AsSha512Mechanism()))
		default:
			return nil, fault.New(fault.Unsupported, "the sasl.mechanism %.40s is not supported; use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", mechanism)
		}
	}
	client, err := kgo.NewClient(options...)
	return client, failure(err)
}

func (s Source) secure() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authorities := s.property("ssl.ca.pem"); authorities != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			return nil, fault.New(fault.Invalid, "ssl.ca has no certificate in PEM form")
		}
	}
	if certificate := s.property("ssl.certificate.pem"); certificate != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(s.property("ssl.key.pem")))
		if config.Certificates = append(config.Certificates, pair); err != nil {
			return nil, fault.New(fault.Invalid, "ssl.certificate and ssl.key: %v", err)
		}
	}
	return config, nil
}

func failure(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return fault.New(fault.Remote, "Kafka: %v", err)
}

// partitionsOf lists those that a topic has now.
func partitionsOf(ctx context.Context, client *kgo.Client, topic string) (partitions []int32, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, failure(err)
	}
	for _, found := range response.Topics {
		if err := kerr.ErrorForCode(found.ErrorCode); err != nil {
			return nil, failure(fmt.Errorf("the topic %s: %w", topic, err))
		}
		for _, partition := range found.Partitions {
			partitions = append(partitions, partition.Partition)
		}
	}
	return partitions, nil
}

// The timestamps by which the protocol asks for the two ends of a partition.
const end, beginning = -1, -2

// resolve replaces each end and beginning by the offset that it is now.
func resolve(ctx context.Context, client *kgo.Client, topic string, offsets map[int32]int64) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, wanted := kmsg.NewPtrListOffsetsRequest(), kmsg.ListOffsetsRequestTopic{Topic: topic}
	for partition, offset := range offsets {
		if offset < 0 {
			wanted.Partitions = append(wanted.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: partition, Timestamp: offset, CurrentLeaderEpoch: -1, MaxNumOffsets: 1})
		}
	}
	if request.Topics, request.IsolationLevel = append(request.Topics, wanted), 1; wanted.Partitions == nil {
		return nil
	}
	response, err := request.RequestWith(ctx, client)
	for i := 0; err == nil && i < len(response.Topics); i++ {
		for _, found := range response.Topics[i].Partitions {
			offsets[found.Partition], err = found.Offset, cmp.Or(err, kerr.ErrorForCode(found.ErrorCode))
		}
	}
	return failure(err)
}

func offsetOf(text string) (int64, error) {
	if offset, named := map[string]int64{"": end, "OFFSET_END": end, "OFFSET_BEGINNING": beginning}[strings.ToUpper(text)]; named {
		return offset, nil
	}
	offset, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, fault.New(fault.Invalid, "the offset %.40q is not a number, OFFSET_BEGINNING or OFFSET_END", text)
	}
	return int64(offset), nil
}

// Start returns the offset at which each of the source's partitions is to be read, as the brokers have it now.
func (s Source) Start(ctx context.Context) (map[int32]int64, error) {
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	partitions, err := partitionsOf(ctx, client, s[Topic])
	if err != nil {
		return nil, err
	}
	named, given := list(s[Partitions]), list(s[Offsets])
	if len(given) > 0 && len(given) != len(named) {
		return nil, fault.New(fault.Invalid, "%s must have one offset for each of %s", Offsets, Partitions)
	}
	for i := 0; s[Partitions] == "" && i < len(partitions); i++ {
		named = append(named, fmt.Sprint(partitions[i]))
	}
	offsets := map[int32]int64{}
	for i, name := range named {
		partition, err := strconv.ParseInt(name, 10, 32)
		if err != nil || !slices.Contains(partitions, int32(partition)) {
			return nil, fault.New(fault.Invalid, "the topic %s has no partition %.20s", s[Topic], name)
		}
		text := s[DefaultOffset]
		if len(given) > 0 {
			text = given[i]
		}
		if offsets[int32(partition)], err = offsetOf(text); err != nil {
			return nil, err
		}
	}
	return offsets, resolve(ctx, client, s[Topic], offsets)
}

package upload

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/types"
)

// style is one way to write values that are not text. It returns a cell in the form that the server reads; "" if it is not of the style.
type style struct {
	// name is the value of the flag that chooses it over its rival.
	flag, name string
	restate    func(cell string) string
}

var styles = []style{
	{"--decimal", ".", numberStyle(".", ",")},
	{"--decimal", ",", numberStyle(",", ".")},
	{"--date-order", "dmy", dateStyle(true)},
	{"--date-order", "mdy", dateStyle(false)},
	{"", "", func(cell string) string {
		if cell = strings.ToLower(cell); cell == "true" || cell == "false" {
			return cell
		}
		return ""
	}},
}

// Places in styles, where each of the first two pairs are rivals.
const (
	point = iota
	comma
	dayFirst
	monthFirst
	boolean
)

var blanks = []string{"", "na", "n/a", "#n/a", "null", "nan", "none", "-", `\n`}

// isBlank reports whether a cell stands for no value, where it is not in a column of text.
func isBlank(cell string) bool {
	return len(cell) <= 4 && slices.Contains(blanks, strings.ToLower(cell))
}

func isWord(cell string) bool {
	return !isBlank(cell) && !slices.ContainsFunc(styles, func(s style) bool { return s.restate(cell) != "" })
}

func numberStyle(point, group string) func(string) string {
	groups := "[" + group + " '\u2019\u00a0\u202f]"
	form := regexp.MustCompile(`^([-+]?)(\d+|[1-9]\d{0,2}(?:` + groups + `\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}|)(?:[` + point + `](\d+))?([eE][-+]?\d+)?$`)
	notDigit := regexp.MustCompile(`\D`)
	return func(cell string) string {
		if digits, _ := strings.CutPrefix(cell, "-"); digits != "" && strings.Trim(digits, "0123456789") == "" {
			return cell
		}
		if cell == "" || cell[len(cell)-1]-'0' > 9 && cell[0] != '(' && !strings.HasSuffix(cell, "-") {
			return ""
		}
		// Accountants write a negative number in brackets, or with its sign behind.
		if inner, bracketed := strings.CutSuffix(cell, ")"); bracketed && inner[0] == '(' {
			cell = "-" + inner[1:]
		} else if inner, behind := strings.CutSuffix(cell, "-"); behind {
			cell = "-" + inner
		}
		parts := form.FindStringSubmatch(strings.Replace(cell, "\u2212", "-", 1))
		if parts == nil || parts[2]+parts[3] == "" || point == "," && strings.Contains(parts[2], ",") {
			return ""
		}
		number := parts[1] + cmp.Or(notDigit.ReplaceAllString(parts[2], ""), "0")
		if parts[3] != "" {
			number += "." + parts[3]
		}
		return number + parts[4]
	}
}

var (
	dateForm = regexp.MustCompile(`^(?:[A-Za-z]{3,9}, )?(\d{1,4}|[A-Za-z]{3,9})(?:st|nd|rd|th)?([-/. ]) ?(\d{1,2}|[A-Za-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(\d{1,4})(?:(?:T|,? )(.+))?$`)
	clocks   = []string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM", "15:04:05Z07:00", "15:04Z07:00", "15:04:05Z0700", "15:04:05Z07", "15:04:05 Z07:00", "15:04:05 Z0700", "15:04:05 UTC"}
	isoDate  = types.PlainParser(types.Of(types.Date))
)

// dateStyle reads the dates whose order is plain, and the others in one order. A time with a zone is given in UTC.
func dateStyle(dayFirst bool) func(string) string {
	return func(cell string) string {
		if isoDate(cell, new(types.Value)) {
			return cell
		}
		if len(cell) < len("1/1/70") || !strings.ContainsAny(cell, "-/. ") {
			return ""
		}
		parts := dateForm.FindStringSubmatch(cell)
		if parts == nil {
			return ""
		}
		day, month, year := parts[1], parts[3], parts[4]
		switch named := func(part string) bool { return part[0] > '9' }; {
		case len(day) == 4 && !named(day):
			year, day = day, year
		case parts[2] == "." && len(year) != 4 && (len(day) < 2 || len(month) < 2), parts[2] == " " && !named(day) && !named(month):
			return "" // a version, or three numbers
		case named(day) || !named(month) && !dayFirst:
			if day, month = month, day; parts[2] == "." && !named(month) {
				return "" // nobody puts the month first between points
			}
		}
		return restatedDate(year+" "+month+" "+day, strings.ToUpper(parts[5]))
	}
}

func restatedDate(date, clock string) string {
	for _, layout := range []string{"2006 1 2", "2006 Jan 2", "2006 January 2", "06 1 2", "06 Jan 2"} {
		if day, err := time.Parse(layout, date); err == nil && clock == "" {
			return day.Format(time.DateOnly)
		}
		for i := 0; i < len(clocks) && clock != ""; i++ {
			if instant, err := time.Parse(layout+" "+clocks[i], date+" "+clock); err == nil {
				return instant.UTC().Format("2006-01-02 15:04:05.999999999")
			}
		}
	}
	return ""
}

package function

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

func scalarFamilies() []family {
	return []family{operators(), conditionals(), mathematics(), texts(), times(), arrays(), structures(), documents(), sketches()}
}

func operators() family {
	return family{"", []listing{
		{"+(a, b)", "", add.resolve},
		{"-(a, b)", "", subtract.resolve},
		{"*(a, b)", "", multiply.resolve},
		{"div(a, b)", "", resolveQuotient},
		{"=(a, b)", "", equal.resolve},
		{"<> | !=(a, b)", "", notEqual.resolve},
		{"<(a, b)", "", less.resolve},
		{"<=(a, b)", "", lessOrEqual.resolve},
		{">(a, b)", "", greater.resolve},
		{">=(a, b)", "", greaterOrEqual.resolve},
		{"<=>(a, b)", "", resolveNullSafeEqual},
		{"between(x, low, high)", "", resolveBetween},
		{"in(x, value, ...)", "", resolveIn},
		{"and(a, b, ...)", "", logical(and)},
		{"or(a, b, ...)", "", logical(or)},
		{"not(a)", "", resolveNot},
		{"xor(a, b)", "", logical(notEqual.function)},
		{"case(condition, result, otherwise, ...)", "", resolveCase},
		{"case operand(x, value, result, otherwise, ...)", "", resolveCaseOperand},
		{"like escape(pattern, escape)", "", checked("like escape", nil, escapedByBackslash, varchar, varchar)},
		{"trim both(text[, unit])", "", trimming("trim both", trimBoth)},
		{"trim leading(text[, unit])", "", trimming("trim leading", trimLeading)},
		{"trim trailing(text[, unit])", "", trimming("trim trailing", trimTrailing)},
	}}
}

func conditionals() family {
	return family{"Conditions", []listing{
		{"if(condition, a, b)", "a if the condition is true, otherwise b", resolveCase},
		{"coalesce(a, ...)", "the first argument that is not NULL", resolveCoalesce},
		{"ifnull(a, b)", "a, or b if a is NULL", resolveCoalesce},
		{"nullif(a, b)", "NULL if a = b, otherwise a", resolveNullIf},
		{"isnull | is null(a)", "whether a is NULL", resolveIsNull},
		{"greatest(a, ...)", "the largest argument", greatest},
		{"least(a, ...)", "the smallest argument", least},
	}}
}

func mathematics() family {
	return family{"Numbers", []listing{
		{"abs(x)", "the magnitude", resolveAbs},
		{"negative(x)", "-x", resolveNegative},
		{"sign(x)", "-1, 0 or 1", computed("sign", nil, sign, types.Of(types.Float), double)},
		{"round(x[, places])", "x rounded half away from zero", resolveRound},
		{"truncate(x, places)", "x rounded towards zero", resolveTruncate},
		{"floor(x)", "x rounded down", resolveFloor},
		{"ceil | ceiling(x)", "x rounded up", resolveCeil},
		{"divide | /(a, b)", "a / b", resolveDivide},
		{"mod | %(a, b)", "the remainder, with the sign of a", remaindering(remainder)},
		{"pmod(a, b)", "the remainder, with the sign of b", remaindering(positiveRemainder)},
		{"pow | power(x, y)", "x to the power y", resolvePower},
		{"sqrt(x)", "the square root", ofPositive("sqrt")},
		{"exp(x)", "e to the power x", unlessInfinite("exp")},
		{"ln(x)", "the natural logarithm", ofPositive("ln")},
		{"log(x[, y])", "the natural logarithm of x, or the logarithm of y to the base x", resolveLogarithm},
		{"log2(x)", "the logarithm to the base 2", ofPositive("log2")},
		{"log10(x)", "the logarithm to the base 10", ofPositive("log10")},
		{"sin(x)", "the sine, in radians; likewise `cos`, `tan`, `asin`, `acos`, `atan` and `atan2(y, x)`", unlessInfinite("sin")},
		{"cos(x)", "", unlessInfinite("cos")},
		{"tan(x)", "", unlessInfinite("tan")},
		{"asin(x)", "", ofRatio("asin")},
		{"acos(x)", "", ofRatio("acos")},
		{"atan(x)", "", unlessInfinite("atan")},
		{"atan2(y, x)", "", unlessInfinite("atan2")},
		{"degrees(x)", "radians as degrees", unlessInfinite("degrees")},
		{"radians(x)", "the reverse", unlessInfinite("radians")},
		{"pi()", "π", constant(&plan.Literal{Of: double, Value: types.NewFloat(math.Pi)})},
		{"rand | random()", "a random number from 0 up to 1", random},
		{"bitand | &(a, b)", "a & b", bitwise("&", "(%s & %s)", func(a, b uint64) uint64 { return a & b })},
		{"bitor | |(a, b)", "the bits that are in a or b", bitwise("|", "(%s | %s)", func(a, b uint64) uint64 { return a | b })},
		{"bitxor | ^(a, b)", "a ^ b", bitXor},
		{"bitnot | ~(a)", "~a", defaulting(2, Integer(-1), bitXor)},
		{"bit_shift_left | bitshiftleft(a, n)", "a shifted left, within its type", bitShift("shift left", func(n int64, _, by uint) int64 {
			return n << by
		})},
		{"bit_shift_right | bitshiftright(a, n)", "a shifted right, keeping its sign", bitShift("shift right", func(n int64, _, by uint) int64 {
			return n >> by
		})},
		{"bit_shift_right_logical | bitshiftrightlogical(a, n)", "a shifted right, with zeros", bitShift("shift in zeros", func(n int64, unused, by uint) int64 {
			return int64(uint64(n) << unused >> unused >> by)
		})},
	}}
}

func texts() family {
	return family{"Strings", []listing{
		{"length(text)", "the number of bytes", resolveLength},
		{"char_length | character_length(text)", "the number of characters", measuring("char_length", "length(%s)", utf8.RuneCountInString)},
		{"ascii(text)", "the first byte, or 0", measuring("ascii", "('0x0' || hex(%s)[1:2])", firstByte)},
		{"lower | lcase(text)", "in lower case", ofText("lower", template("lower(%s)"), strings.ToLower)},
		{"upper | ucase(text)", "in upper case", ofText("upper", spellUpper, strings.ToUpper)},
		{"initcap(text)", "each word with a capital", ofText("initcap", nil, capitalized)},
		{"format(x, places)", "a number rounded, with commas between its thousands", resolveFormat},
		{"strcmp(a, b)", "-1, 0 or 1", resolveStringOrder},
		{"field(x, value, ...)", "the place of the first value that equals x, or 0", resolvePlaceAmong},
		{"space(n)", "n spaces", defaulting(2, String(" "), reordered(repeating, 1, 0))},
		{"reverse(text)", "the characters, or an array's elements, in reverse", resolveReverse},
		{"concat(text, ...)", "the arguments joined", concat},
		{"concat_ws(separator, text, ...)", "those that are not NULL, joined", taking(concatWithSeparator, varchar, varchar)},
		{"repeat(text, n)", "n copies", repeating},
		{"substr | substring(text, position[, n])", "n characters from a position, which counts from 1 or back from -1", taking(substring, varchar, varchar, bigint)},
		{"left(text, n)", "the first n characters", computed("left", spellLeft, left, varchar, varchar, integer)},
		{"right(text, n)", "the last n characters", computed("right", spellRight, right, varchar, varchar, integer)},
		{"substring_index(text, delimiter, n)", "what precedes the n-th delimiter, or follows it for a negative n", computed("substring_index", nil, substringIndex, varchar, varchar, varchar, integer)},
		{"split(text, delimiter)", "the array of its parts, or of its characters for an empty delimiter", splitText},
		{"split_part(text, delimiter, n)", "the n-th part, from the end for a negative n; '' if there is none", computed("split_part", spellSplitPart, splitPart, varchar, varchar, varchar, integer)},
		{"trim(text[, characters])", "without spaces, or any of the characters, at either end", trimming("trim", strings.Trim)},
		{"ltrim(text[, characters])", "the same at the start", trimming("ltrim", strings.TrimLeft)},
		{"rtrim(text[, characters])", "the same at the end", trimming("rtrim", strings.TrimRight)},
		{"lpad(text, n[, pad])", "padded on the left, or cut, to n characters", padding("lpad", func(text, fill string) string { return fill + text })},
		{"rpad(text, n[, pad])", "the same on the right", padding("rpad", func(text, fill string) string { return text + fill })},
		{"replace(text, old, new)", "with each old replaced", computed("replace", spellReplace, replace, varchar, varchar)},
		{"locate | position(part, text[, from])", "the position of a part, or 0", locate},
		{"instr(text, part)", "the same", reordered(locate, 1, 0)},
		{"find_in_set(text, list)", "its place in a list with commas, or 0", computed("find_in_set", nil, findInSet, integer, varchar)},
		{"starts_with(text, part)", "whether it starts so", relating("starts_with", strings.HasPrefix)},
		{"ends_with(text, part)", "whether it ends so", relating("ends_with", strings.HasSuffix)},
		{"like(text, pattern)", "text LIKE pattern", taking(like, boolean, varchar)},
		{"regexp(text, pattern)", "whether an RE2 pattern matches some of it", taking(regexpMatch, boolean, varchar)},
		{"regexp_extract(text, pattern, group)", "a group of the first match, or ''", taking(regexpExtract, varchar, varchar, varchar, integer)},
		{"regexp_substr(text, pattern)", "the first match, or NULL", taking(regexpSubstring, varchar, varchar)},
		{"regexp_replace(text, pattern, new)", "with each match replaced; `\\1` is a group", taking(regexpReplace, varchar, varchar)},
		{"parse_url(url, part)", "its PROTOCOL, HOST, AUTHORITY, USERINFO, PATH, FILE, QUERY or REF", checked("parse_url", nil, parseURL, varchar, varchar)},
		{"hex(x)", "a string's bytes or a number, in hexadecimal", resolveHex},
		{"unhex(text)", "the reverse, or ''; the bytes must be UTF-8", unhex},
		{"to_base64(text)", "in base 64", ofBytes("to_base64", nil, toBase64)},
		{"from_base64(text)", "the reverse; the bytes must be UTF-8", fromBase64},
		{"to_binary(text[, format])", "the VARBINARY that text spells in `hex`, `encode64` or `utf8`", recoding("to_binary", varchar, varbinary)},
		{"from_binary(bytes[, format])", "the reverse", recoding("from_binary", varbinary, varchar)},
		{"md5(text)", "the digest, in hexadecimal", ofBytes("md5", template("md5(%s)"), md5Digest)},
		{"sha2(text, bits)", "the same, of 224, 256, 384 or 512 bits", computed("sha2", nil, sha2Digest, varchar, varchar, integer)},
		{"murmur_hash3_32(text, ...)", "a 32-bit hash", computed("murmur_hash3_32", nil, murmurHash, integer, varchar)},
		{"uuid_numeric()", "a random LARGEINT", randomLargeInt},
		{"uuid()", "a random UUID", randomUUID},
	}}
}

func times() family {
	listings := []listing{
		{"date | to_date(time)", "the DATE", resolveDate},
		{"timestamp(time)", "the DATETIME", func(args []plan.Expr) (plan.Expr, error) { return Cast(args[0], datetime), nil }},
		{"year(time)", "the year", field("year", "year(%s)", types.SmallInt, time.Time.Year)},
		{"quarter(time)", "1 to 4", field("quarter", "quarter(%s)", types.TinyInt, func(t time.Time) int { return (int(t.Month()) + 2) / 3 })},
		{"month(time)", "1 to 12", field("month", "month(%s)", types.TinyInt, func(t time.Time) int { return int(t.Month()) })},
		{"day | dayofmonth(time)", "1 to 31", field("day", "day(%s)", types.TinyInt, time.Time.Day)},
		{"hour(time)", "0 to 23", field("hour", "hour(%s)", types.TinyInt, time.Time.Hour)},
		{"minute(time)", "0 to 59", field("minute", "minute(%s)", types.TinyInt, time.Time.Minute)},
		{"second(time)", "0 to 59", field("second", "second(%s)", types.TinyInt, time.Time.Second)},
		{"dayofyear(time)", "1 to 366", field("dayofyear", "dayofyear(%s)", types.Int, time.Time.YearDay)},
		{"dayofweek(time)", "1 for Sunday to 7", field("dayofweek", "(dayofweek(%s) + 1)", types.Int, func(t time.Time) int { return int(t.Weekday()) + 1 })},
		{"weekday(time)", "0 for Monday to 6", field("weekday", "(isodow(%s) - 1)", types.Int, func(t time.Time) int { return (int(t.Weekday()) + 6) % 7 })},
		{"dayofweek_iso(time)", "1 for Monday to 7", field("dayofweek_iso", "isodow(%s)", types.Int, func(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 })},
		{"weekofyear(time)", "the ISO week", field("weekofyear", "", types.Int, isoWeek)},
		{"week(time[, mode])", "the week, by one of MySQL's modes 0 to 7", defaulting(2, Integer(0), computed("week", nil, weekOf, integer, date, integer))},
		{"yearweek(time[, mode])", "that week with its year, as in 202601", defaulting(2, Integer(0), computed("yearweek", nil, yearWeek, integer, date, integer))},
		{"dayname(time)", "such as Monday", naming("dayname", func(t time.Time) string { return t.Weekday().String() })},
		{"monthname(time)", "such as January", naming("monthname", func(t time.Time) string { return t.Month().String() })},
		{"to_days(time)", "the days since 0000-01-01", field("to_days", "", types.Int, dayNumber)},
		{"from_days(n)", "the reverse", computed("from_days", nil, fromDayNumber, date, integer)},
		{"makedate(year, day)", "that day of the year", computed("makedate", nil, makeDate, date, integer)},
		{"last_day(time[, unit])", "the last day of its month, quarter or year", defaulting(2, String("month"), resolveLastDay)},
		{"date_trunc(unit, time)", "the start of its unit; weeks start on Monday", resolveDateTrunc},
		{"time_slice(time, n, unit[, side])", "the FLOOR or CEIL of its slice, from 0001-01-01; write `INTERVAL n unit`", defaulting(4, String("floor"), resolveTimeSlice)},
		{"date_add | adddate(time, n[, unit])", "n days later, or `INTERVAL n unit`; a month's end clamps", defaulting(3, String("day"), shift(1))},
		{"date_sub | subdate(time, n[, unit])", "the same, earlier", defaulting(3, String("day"), shift(-1))},
		{"timestampadd(unit, n, time)", "n units later", reordered(shift(1), 2, 1, 0)},
		{"datediff(a, b)", "a - b in days, whatever the times of day", taking(dateDiff, integer, date)},
		{"date_diff(unit, a, b)", "a - b in whole units; from one month's end to another's is whole", reordered(difference(true), 1, 2, 0)},
		{"timestampdiff(unit, a, b)", "b - a in whole units", reordered(difference(false), 2, 1, 0)},
		{"timediff(a, b)", "a - b as text, such as 26:00:05", computed("timediff", nil, timeDifference, varchar, datetime)},
		{"date_format(time, format)", "as text, by MySQL's `%` codes", dateFormat},
		{"time_format(time, format)", "a result of timediff, or a time of day, by `%H`, `%i`, `%s` and `%T`", computed("time_format", nil, formatDuration, varchar, varchar)},
		{"str_to_date(text, format)", "the reverse; a DATE if the format has no time of day", resolveStrToDate},
		{"str2date(text, format)", "the same, always a DATE", parsingTime(date)},
		{"convert_tz(time, from, to)", "the time in another zone", computed("convert_tz", nil, convertZone, datetime, datetime, varchar)},
		{"unix_timestamp([time, format])", "seconds since 1970, from the session's zone; 0 before then", zoned(resolveUnixTimestamp)},
		{"from_unixtime(seconds[, format])", "the reverse, as text", zoned(defaulting(3, String("%Y-%m-%d %T"), resolveFromUnixTime))},
	}
	for _, name := range slices.Sorted(maps.Keys(units)) {
		var meanings [3]string
		if name == "day" {
			meanings = [3]string{"n days later; each unit from `years` to `microseconds` has these three", "n days earlier", "a - b in whole days"}
		}
		listings = append(listings,
			listing{name + "s_add(time, n)", meanings[0], defaulting(3, String(name), shift(1))},
			listing{name + "s_sub(time, n)", meanings[1], defaulting(3, String(name), shift(-1))},
			listing{name + "s_diff(a, b)", meanings[2], defaulting(3, String(name), difference(false))})
	}
	return family{"Times", listings}
}

func arrays() family {
	return family{"Arrays", []listing{
		{"[]([x, ...])", "", resolveArray},
		{"array_length | cardinality | map_size(array)", "the number of elements, or of a map's entries", resolveCardinality},
		{"element_at(array, n)", "`array[n]`, from 1; also `map[key]`", resolveElementAt},
		{"array_contains(array, x)", "whether x, which may be NULL, is an element", resolveArrayContains},
		{"array_position(array, x)", "its first place, or 0", resolveArrayPosition},
		{"array_append(array, x)", "with x at the end", resolveArrayAppend},
		{"array_remove(array, x)", "without x", resolveArrayRemove},
		{"array_concat(array, ...)", "the arrays joined", arrayConcat},
		{"array_intersect(array, ...)", "the distinct elements that all have", arrayIntersect},
		{"arrays_overlap(a, b)", "whether there are any", resolveArraysOverlap},
		{"array_distinct(array)", "the first of each value", resolveArrayDistinct},
		{"array_sort(array)", "in ascending order, NULL first", resolveArraySort},
		{"array_sortby(array, keys)", "in the order of a second array, or of a lambda", byResults(resolveArraySortBy)},
		{"array_slice(array, position[, n])", "n elements from a position, which counts from 1 or back from -1", defaulting(3, Integer(math.MaxInt32), resolveArraySlice)},
		{"array_join(array, separator[, null])", "as text; NULL is left out unless a text is given for it", resolveArrayJoin},
		{"array_sum(array)", "the sum of the elements, or of a lambda", ofResults(folding("sum"))},
		{"array_avg(array)", "the mean", ofResults(folding("avg"))},
		{"array_min(array)", "the smallest", ofResults(folding("min"))},
		{"array_max(array)", "the largest", ofResults(folding("max"))},
		{"array_map | transform(lambda, array, ...)", "the lambda of each element, as in `(x, y) -> x + y`", arrayMap},
		{"array_filter(array, flags)", "the elements for which a flag, or a lambda, is true", byResults(resolveArrayFilter)},
		{"any_match(flags)", "whether any flag, or a lambda of any element, is true", ofResults(matchingFlags("any_match", true))},
		{"all_match(flags)", "the same for all", ofResults(matchingFlags("all_match", false))},
		{"array_generate(first[, last, step])", "the integers from first to last, or from 1 to first", resolveArrayGenerate},
	}}
}

func structures() family {
	return family{"Maps and structs", []listing{
		{"map([key, value, ...])", "`map{key: value}`; a repeated key has its last value, and no key is NULL", resolveMap},
		{"map_from_arrays(keys, values)", "the same", resolveMapFromArrays},
		{"map_keys(map)", "an array of the keys", mapping(0)},
		{"map_values(map)", "an array of the values", mapping(1)},
		{"map_filter(map, flags)", "the entries for which a flag, or a lambda of key and value, is true", byResults(resolveMapFilter)},
		{"transform_keys(lambda, map)", "with each key replaced by a lambda of key and value", transformKeys},
		{"transform_values(lambda, map)", "the same for each value", transformValues},
		{"row | struct(x, ...)", "a struct with the fields col1, col2 and so on", resolveRow},
		{"named_struct(name, x, ...)", "a struct with named fields", resolveNamedStruct},
		{".(struct, name)", "", resolveField},
	}}
}

func documents() family {
	return family{"JSON", []listing{
		{"parse_json(text)", "the document; NULL if it is not JSON", resolveParseJSON},
		{"to_json(x)", "any value as JSON", resolveToJSON},
		{"json_object([key, value, ...])", "an object", documenting("json_object", '{')},
		{"json_array([value, ...])", "an array", documenting("json_array", '[')},
		{"json_query | json_extract | ->(json, path)", "`json -> path`: the JSON at a path such as `$.a[0]`, `\"b.c\"`, `a[*].b` or `a[1:3]`", extracting("json_query", jsonType)},
		{"json_exists(json, path)", "whether there is any", jsonExists},
		{"json_length(json[, path])", "its members or elements; 1 for a scalar and 0 for nothing", jsonLength},
		{"json_keys(json[, path])", "an object's keys", jsonKeys},
		{"get_json_string | get_json_object | ->>(json, path)", "it as a string, without quotes", extracting("get_json_string", varchar)},
		{"get_json_int(json, path)", "it as a BIGINT", extracting("get_json_int", bigint)},
		{"get_json_double(json, path)", "it as a DOUBLE", extracting("get_json_double", double)},
		{"get_json_bool(json, path)", "it as a BOOLEAN", extracting("get_json_bool", boolean)},
		{"json_unquote(json)", "a JSON string without its quotes, or any other value as text", extracting("json_unquote", varchar)},
		{"json_string(json)", "its text", jsonString},
	}}
}

func sketches() family {
	return family{"Sketches", []listing{
		{"to_bitmap(n)", "the set of one number from 0 to 2^64 - 1", resolveToBitmap},
		{"bitmap_hash(text)", "the set of its 32-bit hash; empty for NULL", resolveBitmapHash},
		{"bitmap_empty()", "the empty set", constant(emptyBitmap)},
		{"bitmap_from_string(text)", "the set of numbers with commas between them", bitmapFromString},
		{"bitmap_to_string(bitmap)", "the reverse, in ascending order", bitmapToString},
		{"array_to_bitmap(array)", "the set of its elements that are not negative", resolveArrayToBitmap},
		{"bitmap_to_array(bitmap)", "the reverse, as LARGEINTs", bitmapToArray},
		{"bitmap_count(bitmap)", "the number of members; 0 for NULL", bitmapCount},
		{"bitmap_contains(bitmap, n)", "whether n is one", bitmapContains},
		{"bitmap_has_any(a, b)", "whether they share one", bitmapHasAny},
		{"bitmap_min(bitmap)", "the smallest", bitmapExtreme("bitmap_min", (*roaring64.Bitmap).Minimum)},
		{"bitmap_max(bitmap)", "the largest", bitmapExtreme("bitmap_max", (*roaring64.Bitmap).Maximum)},
		{"bitmap_and(a, b)", "the intersection", bitmapOperation("bitmap_and", (*roaring64.Bitmap).And)},
		{"bitmap_or(a, b)", "the union", bitmapOperation("bitmap_or", (*roaring64.Bitmap).Or)},
		{"bitmap_xor(a, b)", "the members of just one", bitmapOperation("bitmap_xor", (*roaring64.Bitmap).Xor)},
		{"bitmap_andnot(a, b)", "those of a alone", bitmapOperation("bitmap_andnot", (*roaring64.Bitmap).AndNot)},
		{"hll_hash(text)", "the HLL of one value; empty for NULL", resolveHLLHash},
		{"hll_empty()", "the empty HLL", constant(emptyHLL)},
		{"hll_cardinality(hll)", "the number of distinct values, within about 1%; 0 for NULL", hllCardinality},
		{"percentile_hash(x)", "the PERCENTILE, a t-digest, of one number; empty for NULL", resolvePercentileHash},
		{"percentile_empty()", "the empty one", constant(&plan.Literal{Of: percentile, Value: types.NewPercentile(nil)})},
		{"percentile_approx_raw(percentile, fraction)", "the estimated value at a fraction from 0 to 1", percentileAt},
	}}
}

func tableFamily() family {
	return family{"Table functions", []listing{
		{"unnest(array, ...)", "a row for each element; shorter arrays go on with NULL", tabulateUnnest},
		{"unnest_bitmap(bitmap)", "a row for each member", elementsOf(bitmapToArray)},
		{"json_each(json)", "`key` and `value` for each member or element", elementsOf(jsonMembers)},
		{"generate_series(first, last[, step])", "a row for each integer", elementsOf(defaulting(3, Integer(1), resolveArrayGenerate))},
	}}
}

func aggregateFamily() family {
	return family{"Aggregates", []listing{
		{"count([x, ...])", "the rows, or those where x is not NULL; several values need DISTINCT", composeCount},
		{"count_if(condition)", "the rows where it is true", composeCountIf},
		{"approx_count_distinct | ndv(x)", "the distinct values, counted exactly", composeDistinctCount},
		{"sum(x)", "the sum", composeSum},
		{"avg(x)", "the mean", composeAverage},
		{"min(x)", "the smallest value", ranking(plan.Min)},
		{"max(x)", "the largest value", ranking(plan.Max)},
		{"any_value(x)", "one of the values", direct("any_value")},
		{"min_by(x, order)", "x in the row of the smallest order that is not NULL", ranking("arg_min_null")},
		{"max_by(x, order)", "the same for the largest", ranking("arg_max_null")},
		{"variance | var_pop | variance_pop(x)", "the population variance", spread("var_pop")},
		{"var_samp | variance_samp(x)", "the sample variance", spread("var_samp")},
		{"stddev | stddev_pop | std(x)", "the population standard deviation", spread("stddev_pop")},
		{"stddev_samp(x)", "the sample standard deviation", spread("stddev_samp")},
		{"percentile_cont(x, fraction)", "the percentile, interpolated", composePercentile},
		{"percentile_approx(x, fraction[, compression])", "the same, exactly", composePercentile},
		{"group_concat(x, ...)", "the values joined; takes DISTINCT, ORDER BY and SEPARATOR", composeGroupConcat},
		{"array_agg(x)", "an array of the values, NULL too; takes DISTINCT and ORDER BY", composeArray},
		{"array_agg_distinct(x)", "the same, of distinct values", composeDistinctArray},
		{"retention(conditions)", "for each of an array's conditions, whether it and the first have both held", composeRetention},
		{"window_funnel(window, time, mode, conditions)", "how many held in turn within so many seconds, or days of a DATE; mode 1 stops at a repeat, 2 at a step out of turn, 4 needs rising times", composeFunnel},
		{"bitmap_union(bitmap)", "the union", uniting(bitmap)},
		{"bitmap_intersect(bitmap)", "the intersection", composeBitmapIntersect},
		{"bitmap_agg(n)", "the bitmap of the numbers", composeBitmapAggregate},
		{"bitmap_union_count(bitmap)", "the size of the union", composeBitmapCount},
		{"hll_union | hll_raw_agg(hll)", "the union", uniting(hll)},
		{"percentile_union(percentile)", "the union", uniting(percentile)},
		{"hll_union_agg(hll)", "the estimated size of the union", composeHLLCount},
		{"grouping | grouping_id(group, ...)", "a bit for each group that the row's grouping set lacks", direct(plan.Grouping)},
	}}
}

func windowFamily() family {
	return family{"Window functions", []listing{
		{"row_number()", "the row's place in its partition", direct("row_number")},
		{"rank()", "the same, with ties sharing their first place", direct("rank")},
		{"dense_rank()", "the same, without gaps", direct("dense_rank")},
		{"percent_rank()", "the rank, from 0 to 1", direct("percent_rank")},
		{"cume_dist()", "the share of rows up to this one and its ties", direct("cume_dist")},
		{"ntile(n)", "which of n equal groups the row is in", composeTile},
		{"lag | lag ignore nulls(x[, n, default])", "x from n rows before; takes IGNORE NULLS, as the next three do", composeNeighbour},
		{"lead | lead ignore nulls(x[, n, default])", "x from n rows after", composeNeighbour},
		{"first_value | first_value ignore nulls(x)", "x in the frame's first row", composeNeighbour},
		{"last_value | last_value ignore nulls(x)", "x in the frame's last row", composeNeighbour},
	}}
}

<?php
// A page that parses, renders and hashes, as a small web service does.
class Stock
{
    public function cheaperThan(int $limit): array
    {
        $all = array_map(fn ($id) => ['id' => $id, 'name' => "item $id", 'price' => $id * 37 % 101], range(0, 1999));
        $items = json_decode(json_encode(array_values(array_filter($all, fn ($item) => $item['price'] < $limit))), true);
        usort($items, fn ($a, $b) => $a['price'] <=> $b['price']);
        return $items;
    }
}

function render(array $items): string
{
    return implode(array_map(fn ($item) => sprintf('<li>%s: %.2f</li>', htmlspecialchars($item['name']), $item['price']), $items));
}

$body = render((new Stock())->cheaperThan(50));
header('ETag: ' . sha1($body));
echo $body;
